import { Unavailable } from "../../../core/errors.js";
import { demand } from "./api.js";
import type { Connection } from "./connection.js";

/** A follower stands for election 4 s after it last heard its leader, at the earliest. */
const UNRIVALLED_MS = 3500;
const WATCH_MS = 1000;
/** An election takes up to 9 s. A node that sees none end is cut off from the others. */
const LEADERLESS_WATCHES_MAX = 10;
/** A leader that we can hear and that has lost its followers is on our side of the cut. */
const OUTVOTED_WATCHES_MAX = 3;

export interface StreamInfo {
  state: { last_seq: number; subjects?: Record<string, number> };
  total?: number;
  /** `active` is the nanoseconds since the leader heard from that follower, or 0 if it never has. */
  cluster?: { leader?: string; replicas?: { name: string; active: number; current: boolean }[] };
}

class Outvoted extends Unavailable {}

/**
 * Knows whether each stream's leader can be believed. One that is cut off goes on answering reads for some seconds,
 * while a new one takes writes. That cannot be so soon after it has heard from a majority.
 */
export class Leaders {
  readonly #trustedUntilMs = new Map<string, number>();
  readonly #confirming = new Map<string, Promise<unknown>>();
  #watched: string | undefined;

  constructor(private readonly connection: Connection) {}

  /** Whether the watched stream can be read and written through this node. */
  get haveQuorum(): boolean {
    return this.#watched === undefined || this.#isTrusted(this.#watched);
  }

  /** To be awaited before a read that must be current, if it gives anything. */
  confirm(stream: string): Promise<unknown> | undefined {
    if (!this.connection.server.clustered || this.#isTrusted(stream)) return undefined;
    const confirming = this.#confirming.get(stream) ?? this.info(stream).finally(() => this.#confirming.delete(stream));
    this.#confirming.set(stream, confirming);
    return confirming;
  }

  /** One try, which fails unless a leader with a majority answers. */
  async info(stream: string, query?: object): Promise<StreamInfo> {
    const askedMs = performance.now();
    const info = await demand<StreamInfo>(this.connection, `STREAM.INFO.${stream}`, query);
    const { leader, replicas = [] } = info.cluster ?? {};
    if (replicas.length > 0 && !leader) throw new Unavailable(`Stream ${stream} has no leader.`);
    const silencesMs = replicas.map(({ active, current }) => (active > 0 || current ? active / 1e6 : Infinity));
    const majorityMs = [0, ...silencesMs.sort((a, b) => a - b)][Math.ceil(replicas.length / 2)]!;
    if (majorityMs >= UNRIVALLED_MS) throw new Outvoted(`The leader of stream ${stream} has lost its followers.`);
    this.#trustedUntilMs.set(stream, askedMs - majorityMs + UNRIVALLED_MS);
    return info;
  }

  /** Leaves a node that still answers its clients but is cut off from the cluster, where tails would only go quiet. */
  watch(stream: string): void {
    const { connection } = this;
    if (!connection.server.clustered) return;
    this.#watched = stream;
    let failures = 0;
    const onFailure = (error: unknown): void => {
      if (!connection.connected) return;
      if (++failures < (error instanceof Outvoted ? OUTVOTED_WATCHES_MAX : LEADERLESS_WATCHES_MAX)) return;
      connection.logger.warn({ reason: (error as Error).message }, "Trying another NATS node");
      connection.reconnect();
    };
    connection.watch(() => (failures = 0));
    const timer = setInterval(() => {
      if (connection.closed) clearInterval(timer);
      else this.info(stream).then(() => (failures = 0), onFailure);
    }, WATCH_MS).unref();
  }

  #isTrusted(stream: string): boolean {
    return performance.now() < (this.#trustedUntilMs.get(stream) ?? 0);
  }
}
