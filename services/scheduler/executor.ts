import { Offer, type AttachResponse, type SchedulerNote } from "../../gen/runnel/internal/v1/scheduler.js";
import type { Needs } from "../../gen/runnel/v1/record.js";
import { batching } from "../../platform/batch.js";
import type { Peer } from "../../platform/rpc/service.js";
import type { Row } from "./row.js";
import type { Relay } from "./served/relay.js";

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
  #lacks = new WeakMap<Needs, Needs>();
  readonly #send = batching<SchedulerNote>((notes) => this.peer?.send({ notes }));

  constructor(readonly name: string) {}

  get offer(): Offer {
    return this.#offer;
  }

  set offer(offer: Offer) {
    this.#offer = offer;
    this.#lacks = new WeakMap();
  }

  get room(): number {
    return this.peer ? this.#offer.capacity - this.rows.size : 0;
  }

  tell(note: NonNullable<SchedulerNote["note"]>, bytes = 0): void {
    this.#send({ note }, bytes);
  }

  /** What it would need in order to take such a Run. Tool servers can make up for the tools. */
  lacks(needs: Needs): Needs {
    let lacking = this.#lacks.get(needs);
    if (lacking) return lacking;
    const offer = this.#offer;
    const own = new Set(offer.tools.map(({ name }) => name));
    lacking = {
      models: needs.models.filter((name) => !offer.anyModel && !offer.models.includes(name)),
      tools: needs.tools.filter((name) => !own.has(name)),
      mcpServers: needs.mcpServers.filter((name) => !offer.mcpServers.includes(name)),
    };
    this.#lacks.set(needs, lacking);
    return lacking;
  }

  /** It takes one suspect at a time, so that a Run which kills executors does not use up its neighbours' tries. */
  accepts(row: Row, { directory, placer }: Relay): boolean {
    const { models, tools, mcpServers } = this.lacks(row.needs);
    if (models.length + mcpServers.length > 0 || (isSuspect(row) && [...this.rows].some(isSuspect))) return false;
    return tools.every((name) =>
      name === row.wantedTool ? placer.hasRoom(row, name) : directory.definitionOf(row.tenant, name),
    );
  }
}
