import type { Connection, Message } from "./connection.js";

const NO_SUCH_MESSAGE = JSON.stringify({ seq: Number.MAX_SAFE_INTEGER });

/**
 * Gathers what a stream sent in one turn of the event loop, and holds it until it is on disk.
 *
 * A server hands the messages of an atomic batch to consumers and subscribers before the sync that ends the batch.
 * A get waits for that sync, so the answer to any get proves it.
 */
export class SyncGate<Item> {
  readonly #connection: Connection;
  readonly #stream: string;
  readonly #onSynced: (items: Item[]) => void;
  readonly #onUnknown: (items: Item[]) => void;
  #held: Item[] = [];
  #last: Message | undefined;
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

  add(item: Item, message: Message): void {
    this.#held.push(item);
    this.#last = message;
    if (this.#busy) return;
    this.#busy = true;
    setImmediate(this.#check);
  }

  readonly #check = (): void => {
    const items = this.#held;
    this.#held = [];
    // A single write is synced before it is sent, and all that came before it with it.
    if (!this.#last?.headers?.get("Nats-Batch-Id")) return this.#release(items, true);
    this.#connection.send(`$JS.API.DIRECT.GET.${this.#stream}`, NO_SUCH_MESSAGE, undefined, (reply) => {
      this.#release(items, reply?.headers?.code === 404);
    });
  };

  #release(items: Item[], synced: boolean): void {
    this.#busy = this.#held.length > 0;
    if (this.#busy) setImmediate(this.#check);
    if (synced) this.#onSynced(items);
    else this.#onUnknown(items);
  }
}
