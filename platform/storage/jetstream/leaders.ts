import { Unavailable } from "../../../core/errors.js";
import { demand } from "./api.js";
import type { Connection } from "./connection.js";

/** A follower stands for election 4 s after it last heard its leader, at the earliest. */
const UNRIVALLED_MS = 3500;
/** A stream that stays shorter than it was for this long has been replaced. */
const HEAD_KEPT_MS = 30_000;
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

/** What the last believable answer about a stream showed. */
interface Known {
  /** Until then no other leader can have been elected. */
  leadsUntilMs: number;
  /** Until then no other replica can even think that it leads. */
  undisputedUntilMs: number;
  head: number;
}

/**
 * Knows whether each stream's leader can be believed. One that is cut off or frozen goes on answering reads until it
 * learns of its successor. None can be elected so soon after the leader has heard from a majority.
 */
export class Leaders {
  readonly #known = new Map<string, Known>();
  #watched: string | undefined;

  constructor(private readonly connection: Connection) {}

  /** Whether the watched stream can be read and written through this node. */
  get haveQuorum(): boolean {
    return this.#watched === undefined || performance.now() < (this.#known.get(this.#watched)?.leadsUntilMs ?? 0);
  }

  /** Whether whoever answers as the stream's leader now is its leader. */
  isUndisputed(stream: string): boolean {
    return !this.connection.server.clustered || performance.now() < (this.#known.get(stream)?.undisputedUntilMs ?? 0);
  }

  /** One try, which fails unless a leader with a majority answers. */
  async info(stream: string, query?: object): Promise<StreamInfo> {
    const [askedMs, before] = [performance.now(), this.#known.get(stream)];
    const info = await demand<StreamInfo>(this.connection, `STREAM.INFO.${stream}`, query);
    const { leader, replicas = [] } = info.cluster ?? {};
    if (replicas.length > 0 && !leader) throw new Unavailable(`Stream ${stream} has no leader.`);
    const silences = replicas.map(({ active, current }) => (active > 0 || current ? active / 1e6 : Infinity));
    const silencesMs = [0, ...silences.sort((a, b) => a - b)];
    const majorityMs = silencesMs[Math.ceil(replicas.length / 2)]!;
    if (majorityMs >= UNRIVALLED_MS) throw new Outvoted(`The leader of stream ${stream} has lost its followers.`);
    // An old leader that has just woken takes its followers' last messages for fresh ones.
    const head = info.state.last_seq;
    if (replicas.length > 0 && before && head < before.head && askedMs < before.leadsUntilMs + HEAD_KEPT_MS)
      throw new Unavailable(`A former leader of stream ${stream} has answered.`);
    // A replica that has just come back may not have taken in who leads. One that is current has.
    const inStep = this.isUndisputed(stream) || replicas.every(({ current }) => current);
    this.#known.set(stream, {
      leadsUntilMs: askedMs - majorityMs + UNRIVALLED_MS,
      undisputedUntilMs: inStep ? askedMs - silencesMs.at(-1)! + UNRIVALLED_MS : 0,
      head,
    });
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
}
