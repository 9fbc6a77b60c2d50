import { Offer, type AttachResponse, type SchedulerNote } from "../../gen/runnel/internal/v1/scheduler.js";
import type { Needs } from "../../gen/runnel/v1/record.js";
import { batching } from "../../platform/batch.js";
import type { Peer } from "../../platform/rpc/service.js";
import type { Row } from "./row.js";

/** A Run that was on this many lost executors in a row may be what kills them. */
const SUSPECT_CRASHES = 3;

export const isSuspect = (row: Row): boolean => row.standing.crashes >= SUSPECT_CRASHES;

/** The scheduler's side of one executor, which outlives any one of its streams. */
export class Executor {
  readonly rows = new Set<Row>();
  peer: Peer<AttachResponse> | undefined;
  /** What gives up on it, while it is attached or after. */
  watchdog: NodeJS.Timeout | undefined;
  #offer = Offer.create();
  #serves = new WeakMap<Needs, boolean>();
  readonly #send = batching<SchedulerNote>((notes) => this.peer?.send({ notes }));

  constructor(readonly name: string) {}

  get offer(): Offer {
    return this.#offer;
  }

  set offer(offer: Offer) {
    this.#offer = offer;
    this.#serves = new WeakMap();
  }

  get room(): number {
    return this.peer ? this.#offer.capacity - this.rows.size : 0;
  }

  tell(note: NonNullable<SchedulerNote["note"]>): void {
    this.#send({ note }, note.$case === "grant" ? note.value.commit.length : 0);
  }

  /** What it would need in order to take such a Run. */
  lacks({ models, tools }: Needs): string[] {
    const offer = this.#offer;
    const served = new Set(offer.tools.map(({ name }) => name));
    return [
      ...models.filter((name) => !offer.anyModel && !offer.models.includes(name)).map((name) => `the model ${name}`),
      ...tools.filter((name) => !served.has(name)).map((name) => `the tool ${name}`),
    ];
  }

  /** It takes one suspect at a time, so that a Run which kills executors does not use up its neighbours' tries. */
  readonly accepts = (row: Row): boolean => {
    let serves = this.#serves.get(row.needs);
    if (serves === undefined) this.#serves.set(row.needs, (serves = this.lacks(row.needs).length === 0));
    return serves && !(isSuspect(row) && [...this.rows].some(isSuspect));
  };
}
