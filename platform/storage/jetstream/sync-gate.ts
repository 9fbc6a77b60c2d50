import { Unavailable } from "../../../core/errors.js";
import { leaderGet, retrying } from "./api.js";
import type { Connection, Message } from "./connection.js";

const NO_SUCH_MESSAGE = JSON.stringify({ seq: Number.MAX_SAFE_INTEGER });

/**
 * Gathers what a stream sent in one turn of the event loop, and holds it until it is on disk.
 *
 * A server hands the messages of an atomic batch to consumers and subscribers before the sync that ends the batch.
 * A get waits for that sync, so the answer to any get proves it.
 *
 * On a cluster a consumer may be on a follower, which can store a Commit before the leader has. Whoever acted on it
 * would then not find it when they read. So a message with a `position` is held until the leader has it.
 */
export class SyncGate<Item> {
  readonly #connection: Connection;
  readonly #stream: string;
  readonly #onSynced: (items: Item[]) => void;
  readonly #onUnknown: (items: Item[]) => void;
  #held: Item[] = [];
  #last: Message | undefined;
  #lastPosition = 0;
  #busy = false;

  constructor(
    connection: Connection,
    stream: string,
    onSynced: (items: Item[]) => void,
    onUnknown: (items: Item[]) => void,
  ) {
    this.#connection = connection;
    this.#stream = stream;
    this.#onSynced = onSynced;
    this.#onUnknown = onUnknown;
  }

  get isHolding(): boolean {
    return this.#busy;
  }

  add(item: Item, message: Message, position = 0): void {
    this.#lastPosition = position;
    this.#held.push(item);
    this.#last = message;
    if (this.#busy) return;
    this.#busy = true;
    setImmediate(this.#check);
  }

  readonly #check = (): void => {
    const items = this.#held;
    this.#held = [];
    if (this.#lastPosition > 0 && this.#connection.server.clustered) return this.#askLeader(items, this.#lastPosition);
    // A single write is synced before it is sent, and all that came before it with it.
    if (!this.#last?.headers?.get("Nats-Batch-Id")) return this.#release(items, true);
    this.#connection.send(`$JS.API.DIRECT.GET.${this.#stream}`, NO_SUCH_MESSAGE, undefined, (reply) => {
      this.#release(items, reply?.headers?.code === 404);
    });
  };

  #askLeader(items: Item[], seq: number): void {
    const attempt = async (): Promise<void> => {
      if (await leaderGet(this.#connection, this.#stream, { next_by_subj: ">", seq })) return;
      throw new Unavailable(`The leader of ${this.#stream} is behind.`);
    };
    retrying(this.#connection, attempt).then(
      () => this.#release(items, true),
      () => this.#release(items, false),
    );
  }

  #release(items: Item[], synced: boolean): void {
    this.#busy = this.#held.length > 0;
    if (this.#busy) setImmediate(this.#check);
    if (synced) this.#onSynced(items);
    else this.#onUnknown(items);
  }
}
