import { Unavailable } from "../../core/errors.js";
import { PAGE_BYTES, checkCheckpoint, checkKey, checkPosition, checkRunId, checkValue } from "./checks.js";
import { Listeners } from "./listeners.js";
import type { LiveListener, Page, RunAddress, Storage, StoredCommit } from "./storage.js";

type Receivers = Listeners<{ receive(data: Uint8Array): void }>;

/** Storage that lasts as long as the process. It uses no timer, clock or randomness, so a simulation can replay it. */
export function memoryStorage(): Storage {
  return new MemoryStorage();
}

class MemoryStorage implements Storage {
  readonly streams = 1;
  readonly #stream: StoredCommit[] = [];
  readonly #runs = new Map<string, StoredCommit[]>();
  readonly #tenants = new Map<string, string>();
  readonly #values = new Map<string, Uint8Array>();
  readonly #live: Receivers = new Listeners();
  readonly #deltas: Receivers = new Listeners();
  readonly #tails = new Set<() => void>();
  #head = 0;
  #closed = false;

  async append({ tenant, runId }: RunAddress, after: number, data: Uint8Array): Promise<number | undefined> {
    this.#checkOpen();
    checkRunId(runId);
    checkPosition(after);
    checkValue(data);
    const log = this.#runs.get(runId) ?? [];
    if ((log.at(-1)?.position ?? 0) !== after) {
      const successor = log[indexAfter(log, after)];
      return successor && Buffer.compare(successor.data, data) === 0 ? successor.position : undefined;
    }
    const commit = { runId, stream: 0, position: ++this.#head, data: new Uint8Array(data) };
    log.push(commit);
    this.#runs.set(runId, log);
    if (after === 0) this.#tenants.set(runId, tenant);
    this.#stream.push(commit);
    send(this.#live, runId, commit.data);
    for (const wake of this.#tails) wake();
    return commit.position;
  }

  async read(runId: string, after: number): Promise<Page> {
    this.#checkOpen();
    checkPosition(after);
    const log = this.#runs.get(runId) ?? [];
    return pageFrom(log, indexAfter(log, after));
  }

  async purge({ tenant, runId }: RunAddress, before: number): Promise<void> {
    this.#checkOpen();
    checkRunId(runId);
    checkPosition(before);
    const log = this.#runs.get(runId);
    if (!log || this.#tenants.get(runId) !== tenant) return;
    for (const { position } of log.splice(0, indexAfter(log, before - 1)))
      this.#stream.splice(indexAfter(this.#stream, position - 1), 1);
    if (log.length > 0) return;
    this.#runs.delete(runId);
    this.#tenants.delete(runId);
  }

  async runs(tenant: string): Promise<string[]> {
    this.#checkOpen();
    return [...this.#tenants].flatMap(([runId, owner]) => (owner === tenant ? runId : []));
  }

  async heads(): Promise<number[]> {
    this.#checkOpen();
    return [this.#head];
  }

  async tail(...[after, handler, signal]: Parameters<Storage["tail"]>): Promise<void> {
    checkCheckpoint(after, [this.#head]);
    let position = after[0] ?? 0;
    let resume = () => {};
    const wake = () => resume();
    this.#tails.add(wake);
    signal.addEventListener("abort", wake);
    try {
      // The handler never runs inside the call that starts the tail.
      await Promise.resolve();
      while (!signal.aborted && !this.#closed) {
        const { commits } = pageFrom(this.#stream, indexAfter(this.#stream, position));
        position = commits.at(-1)?.position ?? position;
        await (commits.length > 0 ? handler(commits) : new Promise<void>((resolve) => (resume = resolve)));
      }
    } finally {
      this.#tails.delete(wake);
      signal.removeEventListener("abort", wake);
    }
  }

  live(runId: string, listener: LiveListener): () => void {
    return listen(this.#live, runId, (data) => listener.onCommit(data));
  }

  sendDeltas(runId: string, data: Uint8Array): void {
    checkRunId(runId);
    send(this.#deltas, runId, data);
  }

  onDeltas(runId: string, listener: (data: Uint8Array) => void): () => void {
    return listen(this.#deltas, runId, listener);
  }

  async get(key: string): Promise<Uint8Array | undefined> {
    this.#checkKey(key);
    return this.#values.get(key);
  }

  async put(key: string, value: Uint8Array): Promise<void> {
    this.#checkKey(key);
    checkValue(value);
    this.#values.set(key, new Uint8Array(value));
  }

  async create(key: string, value: Uint8Array): Promise<Uint8Array> {
    this.#checkKey(key);
    checkValue(value);
    const stored = this.#values.get(key) ?? new Uint8Array(value);
    this.#values.set(key, stored);
    return stored;
  }

  async keys(prefix: string): Promise<string[]> {
    return this.#keysUnder(prefix);
  }

  async remove(prefix: string): Promise<void> {
    for (const key of this.#keysUnder(prefix)) this.#values.delete(key);
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const wake of this.#tails) wake();
  }

  #keysUnder(prefix: string): string[] {
    this.#checkKey(prefix);
    return [...this.#values.keys()].filter((key) => key.startsWith(`${prefix}.`));
  }

  #checkKey(key: string): void {
    this.#checkOpen();
    checkKey(key);
  }

  #checkOpen(): void {
    if (this.#closed) throw new Unavailable("The storage is closed.");
  }
}

function indexAfter(log: StoredCommit[], position: number): number {
  let [low, high] = [0, log.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (log[middle]!.position > position) high = middle;
    else low = middle + 1;
  }
  return low;
}

function pageFrom(log: StoredCommit[], start: number): Page {
  let end = start;
  for (let bytes = 0; end < log.length && bytes < PAGE_BYTES; end++) bytes += log[end]!.data.length;
  return { commits: log.slice(start, end), more: end < log.length };
}

function listen(receivers: Receivers, runId: string, receive: (data: Uint8Array) => void): () => void {
  checkRunId(runId);
  const receiver = { receive };
  receivers.add(runId, receiver);
  return () => receivers.delete(runId, receiver);
}

/** As over a network, a listener never runs inside the sender's call. */
function send(receivers: Receivers, runId: string, data: Uint8Array): void {
  for (const receiver of receivers.of(runId) ?? []) {
    queueMicrotask(() => {
      if (receivers.of(runId)?.has(receiver)) receiver.receive(data);
    });
  }
}
