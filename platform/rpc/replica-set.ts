import { randomInt } from "node:crypto";
import { Unavailable } from "../../core/errors.js";
import { sha256 } from "../../core/ids.js";
import { SLOTS } from "../storage/jetstream/subjects.js";
import { resolveAll } from "./addresses.js";
import type { RpcClient } from "./client.js";
import { Replica } from "./replica.js";

const TICK_MS = 500;
const TICKS_PER_LOOKUP = 4;
/** A replica that is down this long has its calls taken from it, if another is up. */
const ABANDON_TICKS = 5;
/** Checks stop after this long without a call, so that an idle client sends nothing and lets its process end. */
const IDLE_TICKS = 4;

export interface ReplicaSetOptions {
  /** Each a "host:port". */
  addresses: string[];
  /** The name under which a replica's health check says whether it can take these calls. */
  healthService: string;
  /** `given` is the one of `addresses` that led to `address`. */
  dial(address: string, given: string): RpcClient;
}

/** The processes behind some addresses, and which of them is to get a call. */
export class ReplicaSet {
  /** Calls that are open. */
  open = 0;
  /** Set from the first call after a rest until it is known which replica to give it. */
  #waking: { done: Promise<void>; end(): void } | undefined;
  readonly #replicas = new Map<string, Replica>();
  /** What each address last resolved to. */
  readonly #resolved = new Map<string, string[]>();
  readonly #ownSlot = randomInt(SLOTS);
  /** For each slot, the replicas in its order of preference. Every caller comes to the same order. */
  #bySlot: Replica[][] = [];
  #timer: NodeJS.Timeout | undefined;
  #ticks = 0;
  #idleTicks = 0;
  #guesses = 0;
  #lookingUp = false;
  #closed = false;

  constructor(private readonly options: ReplicaSetOptions) {}

  /** To be awaited before `choose`, if it gives anything. */
  wake(): Promise<void> | undefined {
    this.#idleTicks = 0;
    if (this.#timer || this.#closed) return this.#waking?.done;
    this.#timer = setInterval(() => this.#tick(), TICK_MS).unref();
    let end = (): void => undefined;
    const done = new Promise<void>((resolve) => (end = resolve));
    this.#waking = { done, end };
    this.#survey();
    void this.#lookUp();
    return done;
  }

  /** With none up, each gets its turn: its own refusal says more than we could, and it may have just come back. */
  choose(slot = this.#ownSlot): Replica {
    if (this.#closed) throw new Unavailable("The connection was closed.");
    const ranked = (this.#bySlot[slot] ??= rank([...this.#replicas.values()], slot));
    return ranked.find(({ isUp }) => isUp) ?? ranked[this.#guesses++ % ranked.length]!;
  }

  /** A call has failed, through this replica's fault or that of something behind it. */
  doubt(replica: Replica): void {
    if (this.#replicas.size > 1 && this.#timer) replica.check();
  }

  close(): void {
    this.#closed = true;
    this.#rest();
    for (const replica of this.#replicas.values()) replica.close();
  }

  #tick(): void {
    this.#idleTicks = this.open > 0 ? 0 : this.#idleTicks + 1;
    if (this.#idleTicks >= IDLE_TICKS) return this.#rest();
    if (++this.#ticks % TICKS_PER_LOOKUP === 0) void this.#lookUp();
    if (this.#replicas.size < 2) return;
    const all = [...this.#replicas.values()];
    for (const replica of all) replica.tick();
    // More than a tick, since replicas that recover together are not seen to at the same moment.
    const relieved = all.some(({ isUp, ticks }) => isUp && ticks > 1);
    const listed = new Set([...this.#resolved.values()].flat());
    for (const replica of all) {
      if (replica.isUp || replica.ticks < ABANDON_TICKS) continue;
      if (!listed.has(replica.address)) this.#remove(replica);
      else if (relieved) replica.abandon();
    }
  }

  #rest(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    for (const replica of this.#replicas.values()) replica.rest();
    this.#woken();
  }

  /** A name that has stopped resolving keeps its last addresses. One that never has is left to gRPC to explain. */
  async #lookUp(): Promise<void> {
    if (this.#lookingUp) return;
    this.#lookingUp = true;
    await Promise.all(
      this.options.addresses.map(async (given) => {
        const found = await resolveAll(given);
        this.#resolved.set(given, found.length > 0 ? found : (this.#resolved.get(given) ?? [given]));
      }),
    );
    this.#lookingUp = false;
    if (!this.#timer) return;
    for (const [given, found] of this.#resolved) for (const address of found) this.#add(address, given);
    this.#survey();
  }

  #add(address: string, given: string): void {
    if (this.#replicas.has(address)) return;
    const dial = () => this.options.dial(address, given);
    this.#replicas.set(address, new Replica(address, dial, this.options.healthService, this.#onChecked));
    this.#bySlot = [];
  }

  #remove(replica: Replica): void {
    this.#replicas.delete(replica.address);
    this.#bySlot = [];
    replica.close();
  }

  /** With one replica there is nothing to choose, and so nothing to check. */
  #survey(): void {
    if (this.#replicas.size === 1) this.#woken();
    else for (const replica of this.#replicas.values()) replica.check();
  }

  readonly #onChecked = (): void => {
    const all = [...this.#replicas.values()];
    if (all.some(({ isUp }) => isUp) || !all.some(({ isBeingChecked }) => isBeingChecked)) this.#woken();
  };

  #woken(): void {
    this.#waking?.end();
    this.#waking = undefined;
  }
}

/** Rendezvous hashing: a replica that comes or goes moves only its own share of the slots. */
function rank(replicas: Replica[], slot: number): Replica[] {
  return replicas
    .map((replica) => ({ replica, weight: sha256(`${slot} ${replica.address}`) }))
    .sort((a, b) => (a.weight < b.weight ? -1 : 1))
    .map(({ replica }) => replica);
}
