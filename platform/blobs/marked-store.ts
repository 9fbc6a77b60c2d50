import { randomUUID } from "node:crypto";
import { Unavailable } from "../../core/errors.js";
import type { BlobStore } from "./blob-store.js";

const MARK = "runnel-store-id";

/**
 * A store outside JetStream, known by a random id that lies in it. A name would not do: a volume that is not mounted,
 * or another machine's folder at the same path, has the right name and none of the blobs.
 */
export class MarkedStore {
  #wasMarked = false;

  constructor(readonly store: BlobStore) {}

  /** Read each time, as a volume can go away under a running process. */
  async id(): Promise<string | undefined> {
    const mark = await this.store.get(MARK);
    this.#wasMarked ||= mark !== undefined;
    return mark && Buffer.from(mark).toString().trim();
  }

  async idForWriting(): Promise<string> {
    let id = await this.id();
    if (!this.#wasMarked) {
      await this.store.put(MARK, Buffer.from(randomUUID()));
      id = await this.id();
    }
    if (!id) throw new Unavailable(`The blob store ${this.store.name} has lost its ${MARK}.`);
    return id;
  }
}
