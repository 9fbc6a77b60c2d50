import { statfs } from "node:fs/promises";
import { dirname } from "node:path";
import { Duplex } from "node:stream";
import { Worker } from "node:worker_threads";
import { StorageFull } from "../../core/errors.js";
import { MIB } from "../../core/limits.js";

/** About what a new database takes. */
const ROOM_TO_START_BYTES = 48 * MIB;

/** Stands in for `pg`'s socket. At its other end is a PGlite in a thread of its own, which lives as long as it does. */
export class PgliteSocket extends Duplex {
  readonly #dataDir: string | undefined;
  readonly #previous: PgliteSocket | undefined;
  #worker: Worker | undefined;
  #setEnded: (cleanly: boolean) => void = () => undefined;
  /** Resolves when the thread is gone: true if PGlite had shut down by then. */
  readonly ended = new Promise<boolean>((resolve) => (this.#setEnded = resolve));

  /** It waits for the thread of `previous` to end, as two must never share a folder. */
  constructor(dataDir: string | undefined, previous: PgliteSocket | undefined) {
    super();
    this.#dataDir = dataDir;
    this.#previous = previous;
  }

  connect(): void {
    void Promise.resolve(this.#previous?.ended).then(() => {
      let failure: Error | undefined;
      this.#worker = startWorker(this.#dataDir)
        .on("message", (bytes: Uint8Array | null) => (bytes ? this.push(bytes) : this.emit("connect")))
        .on("error", (error) => (failure = error))
        .on("exit", (code) => {
          this.#setEnded(code === 0);
          void explain(failure, this.#dataDir).then((error) => this.destroy(error));
        });
    });
  }

  setNoDelay(): void {}
  ref(): void {}
  override _read(): void {}

  override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
    this.#worker?.postMessage(Buffer.concat(chunks.map(({ chunk }) => chunk)));
    done();
  }

  override _final(done: () => void): void {
    this.#worker?.postMessage(null);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    void this.#worker?.terminate();
    done(error);
  }
}

/** PGlite does not say why it could not start. */
async function explain(failure: Error | undefined, dataDir: string | undefined): Promise<Error | undefined> {
  if (!failure || dataDir === undefined) return failure;
  const disk = await statfs(dirname(dataDir)).catch(() => undefined);
  const isFull = disk && disk.bavail * disk.bsize < ROOM_TO_START_BYTES;
  return isFull ? new StorageFull(`The disk of ${dataDir} is full.`) : failure;
}

function startWorker(dataDir: string | undefined): Worker {
  // Flags of the host program, such as --input-type, can stop a thread from starting.
  const options = { workerData: dataDir, execArgv: [] };
  if (import.meta.url.endsWith(".js")) return new Worker(new URL("pglite-worker.js", import.meta.url), options);
  // Run from source, as in the tests: a thread does not inherit the loader that reads TypeScript.
  const [loader, here] = [import.meta.resolve("tsx/esm/api"), import.meta.url].map((url) => JSON.stringify(url));
  const load = `import(${loader}).then((tsx) => tsx.tsImport("./pglite-worker.ts", ${here}))`;
  return new Worker(load, { ...options, eval: true });
}
