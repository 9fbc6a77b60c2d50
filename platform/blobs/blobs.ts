import { messageOf } from "../../core/check.js";
import { ConfigError, CorruptLog, InvalidArgument, Unavailable } from "../../core/errors.js";
import { sha256 } from "../../core/ids.js";
import type { Logger } from "../logger.js";
import type { RunAddress, Storage } from "../storage/storage.js";
import { tenantKey } from "../storage/tenant-key.js";
import type { BlobStore } from "./blob-store.js";
import { jetStreamBlobs } from "./jetstream-blobs.js";
import { MarkedStore } from "./marked-store.js";

/** New blobs go to the first. All are read, and so is JetStream, whether or not it is listed. */
export type BlobStores = readonly (BlobStore | "jetstream")[];

/** How long a store that has failed a write is left alone. */
const REST_MS = 10_000;

/** `<NOTES>.<tenant>.<run>.<hash>.<store id>` says that a blob may lie outside JetStream, and where. */
const NOTES = "blobnote";
const NAMES = "blobstore";
const notesUnder = (key: string): string => `${NOTES}.${key.replaceAll("/", ".")}`;
const storeIdIn = (note: string): string => note.slice(note.lastIndexOf(".") + 1);

const keyOf = ({ tenant, runId }: RunAddress, hash: string): string => `${tenantKey(tenant)}/${runId}/${hash}`;

function outage(cause: unknown): never {
  if (cause instanceof Unavailable) throw cause;
  throw new Unavailable(`A blob store has failed: ${messageOf(cause)}`, {}, { cause });
}

/** Runs' blobs, wherever each was put. One that is out of reach is `Unavailable`, and only a lost one is corrupt. */
export class Blobs {
  readonly #inner: BlobStore;
  readonly #outer: MarkedStore[];
  readonly #target: MarkedStore | undefined;
  #restUntilMs = 0;

  constructor(
    private readonly storage: Storage,
    stores: BlobStores = [],
    private readonly logger?: Logger,
  ) {
    this.#inner = jetStreamBlobs(storage);
    this.#outer = stores.flatMap((store) => (store === "jetstream" ? [] : new MarkedStore(store)));
    this.#target = stores[0] === "jetstream" ? undefined : this.#outer[0];
  }

  /** Refuses settings that would leave blobs out of reach. A store that is only down stops nothing. */
  async check(): Promise<this> {
    try {
      const ids = await Promise.all(this.#outer.map((store) => store.id()));
      for (const key of await this.storage.keys(NAMES)) {
        const [, id = ""] = key.split(".");
        if (ids.includes(id)) continue;
        const notes = await this.storage.keys(NOTES);
        if (notes.some((note) => storeIdIn(note) === id)) throw new ConfigError(await this.#lacking(id));
        await this.storage.remove(`${NAMES}.${id}`);
      }
      await this.#target?.idForWriting();
    } catch (error) {
      if (error instanceof ConfigError) throw error;
      this.logger?.warn({ err: error }, "the blob stores could not be checked");
    }
    return this;
  }

  async put(run: RunAddress, { hash, data }: { hash: string; data: Uint8Array }): Promise<void> {
    const key = keyOf(run, hash);
    if (this.#target && performance.now() >= this.#restUntilMs) {
      try {
        return await this.#putOutside(this.#target, key, data);
      } catch (error) {
        // A tool's result exists nowhere else, so it must not wait for the store.
        this.#restUntilMs = performance.now() + REST_MS;
        this.logger?.error({ err: error }, "the blob store cannot be written, so new blobs go to JetStream");
      }
    }
    await this.#inner.put(key, data);
  }

  async get(run: RunAddress, hash: string): Promise<Uint8Array> {
    if (!/^[0-9a-f]{64}$/.test(hash)) throw new InvalidArgument("A blob's hash is 64 hex digits.");
    const key = keyOf(run, hash);
    let data = await this.#inner.get(key);
    if (data && sha256(data) === hash) return data;
    let failure: unknown;
    for (const note of await this.storage.keys(notesUnder(key))) {
      try {
        data = (await (await this.#storeOf(note)).get(key)) ?? data;
        if (data && sha256(data) === hash) return data;
      } catch (error) {
        failure = error;
      }
    }
    if (failure) outage(failure);
    throw new CorruptLog(`Blob ${hash} of Run ${run.runId} is ${data ? "damaged" : "missing"}.`);
  }

  /** Those of one Run, or of a whole tenant. The notes go last, so that a repeat finds what is left. */
  async remove(tenant: string, runId?: string): Promise<void> {
    const start = runId ? `${tenantKey(tenant)}/${runId}` : tenantKey(tenant);
    const [notes] = await Promise.all([this.storage.keys(notesUnder(start)), this.#inner.delete(start)]);
    for (const note of notes) {
      const store = await this.#storeOf(note).catch(outage);
      await store.delete(note.split(".").slice(1, -1).join("/")).catch(outage);
    }
    if (notes.length > 0) await this.storage.remove(notesUnder(start));
  }

  async #putOutside(target: MarkedStore, key: string, data: Uint8Array): Promise<void> {
    const id = await target.idForWriting();
    const note = () => this.storage.create(`${notesUnder(key)}.${id}`, Buffer.from(id));
    await Promise.all([note(), this.storage.create(`${NAMES}.${id}.name`, Buffer.from(target.store.name))]);
    // An erasure that came in between has removed the note, and not yet seen the blob.
    await target.store.put(key, data).finally(note);
  }

  async #storeOf(note: string): Promise<BlobStore> {
    const id = storeIdIn(note);
    let failure: unknown;
    for (const marked of this.#outer) {
      if ((await marked.id().catch((error: unknown) => void (failure = error))) === id) return marked.store;
    }
    return outage(failure ?? new Unavailable(await this.#lacking(id)));
  }

  async #lacking(id: string): Promise<string> {
    const name = Buffer.from((await this.storage.get(`${NAMES}.${id}.name`)) ?? Buffer.from(id)).toString();
    return (
      `Some blobs are kept in ${name}, and none of this process's blob stores is that one. ` +
      "List it in RUNNEL_BLOB_STORES or the `blob` option, and check that it is mounted."
    );
  }
}
