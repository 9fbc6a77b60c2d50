import { setTimeout as sleep } from "node:timers/promises";
import { MIB } from "../../../core/limits.js";
import type { SpanChange } from "../../../core/trace/span-fold.js";
import type { Logger } from "../../../platform/logger.js";
import type { RunAddress, Storage, StoredCommit } from "../../../platform/storage/storage.js";
import { Wakeup } from "../../../platform/wakeup.js";
import type { Destination } from "./destination.js";
import { ErasedRuns } from "./erased-runs.js";
import { OpenRuns } from "./open-runs.js";
import { Outbox } from "./outbox.js";

/** How long spans gather before they are sent. */
const GATHER_MS = 1000;
/** The tail waits while this much is unsent. The rest stays in the log. */
const HELD_SPANS_MAX = 1000;
const HELD_BYTES_MAX = 16 * MIB;
const BACKOFF_MS_MAX = 30_000;
const RETRY_AFTER_MS_MAX = 5 * 60_000;

export interface ExporterOptions {
  storage: Storage;
  logger: Logger;
  readBlob: (run: RunAddress, hash: string) => Promise<Uint8Array>;
}

/** Stored as JSON, with a position for each stream. */
interface Checkpoint {
  /** Where the log ended when this export was first switched on. */
  since: number[];
  /** Everything up to here has been delivered. */
  positions: number[];
}

const backoffMs = (failures: number): number =>
  Math.min(100 * 2 ** failures, BACKOFF_MS_MAX) * (0.75 + Math.random() / 2);

const keyOf = ({ key }: Destination): string => `export.v1.${key}`;
const bytesOf = (checkpoint: Checkpoint): Uint8Array => Buffer.from(JSON.stringify(checkpoint));

/** Follows the log on a tail of its own and sends its spans to one destination, at least once each. */
export class Exporter {
  readonly #closing = new AbortController();
  readonly #due = new Wakeup();
  readonly #room = new Wakeup();
  readonly #flushes = new Set<() => void>();
  readonly #erased = new ErasedRuns();
  readonly #outbox: Outbox;
  readonly #logger: Logger;
  readonly #read: number[];
  readonly #running: Promise<unknown>;
  #gathered = new Map<string, SpanChange>();
  #gatheredBytes = 0;
  #gathering: NodeJS.Timeout | undefined;
  /** Ends a back-off early. */
  #hurry = new AbortController();

  /** Every Run that is admitted after this resolves is exported. */
  static async start(destination: Destination, options: ExporterOptions): Promise<Exporter> {
    const heads = await options.storage.heads();
    const stored = await options.storage.create(keyOf(destination), bytesOf({ since: heads, positions: heads }));
    return new Exporter(destination, options, JSON.parse(Buffer.from(stored).toString()) as Checkpoint, heads);
  }

  private constructor(
    private readonly destination: Destination,
    private readonly options: ExporterOptions,
    private checkpoint: Checkpoint,
    heads: number[],
  ) {
    this.#logger = options.logger.child({ exporter: destination.name });
    this.#outbox = new Outbox(destination, this.#logger, (runId) => this.#erased.has(runId));
    this.#read = [...checkpoint.positions];
    this.#running = Promise.all([
      this.#follow(),
      this.#deliver(),
      this.#erased.follow(options.storage, heads, this.#closing.signal).catch((err: unknown) => {
        this.#logger.error({ err }, "the export cannot tell which Runs are erased");
      }),
    ]);
  }

  /** Waits until all that is in the log now has been delivered, or the time is up. */
  async flush(limitMs: number): Promise<void> {
    let heads: number[] | undefined;
    const delivered = await new Promise<boolean>((resolve) => {
      const end = (reached: boolean): void => {
        clearTimeout(timer);
        this.#flushes.delete(look);
        resolve(reached);
      };
      const look = (): void => {
        if (heads?.every((head, stream) => (this.checkpoint.positions[stream] ?? 0) >= head)) end(true);
      };
      const timer = setTimeout(end, limitMs, false);
      this.#flushes.add(look);
      this.#hurry.abort();
      this.#due.ring();
      this.options.storage.heads().then(
        (found) => ((heads = found), look()),
        () => end(false),
      );
    });
    if (!delivered) this.#logger.error("some spans are unsent, and wait in the log for the next start");
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#hurry.abort();
    this.#due.ring();
    this.#room.ring();
    await this.#running;
    clearTimeout(this.#gathering);
  }

  async #follow(): Promise<void> {
    const { storage, readBlob } = this.options;
    const { signal } = this.#closing;
    for (let failures = 0; !signal.aborted;) {
      // A fold that failed within a Commit cannot go on.
      const runs = new OpenRuns({
        storage,
        logger: this.#logger,
        readBlob: this.destination.content ? readBlob : undefined,
        since: this.checkpoint.since,
      });
      const from = [...this.#read];
      try {
        return await storage.tail(from, (commits) => this.#take(runs, commits), signal);
      } catch (err) {
        if (String(from) !== String(this.#read)) failures = 0;
        if (failures === 0)
          this.#logger.error({ err }, "the export cannot read the log, and will catch up when it can");
        await rest(backoffMs(failures++), signal);
      }
    }
  }

  async #take(runs: OpenRuns, commits: StoredCommit[]): Promise<void> {
    for (const commit of commits) {
      while (this.#isFull() && !this.#closing.signal.aborted) {
        this.#due.ring();
        await this.#room.wait();
      }
      if (this.#closing.signal.aborted) return;
      const { changes, bytes } = await runs.take(commit);
      for (const { span, began } of changes) {
        if (!this.destination.wants(span)) continue;
        this.#gathered.set(span.id, { span, began: began || (this.#gathered.get(span.id)?.began ?? false) });
      }
      this.#gatheredBytes += bytes;
      this.#read[commit.stream] = commit.position;
      this.#gathering ??= setTimeout(this.#due.ring, GATHER_MS);
    }
    if (this.#flushes.size > 0) this.#due.ring();
  }

  #isFull(): boolean {
    const { spans, bytes } = this.#outbox;
    return spans + this.#gathered.size >= HELD_SPANS_MAX || bytes + this.#gatheredBytes >= HELD_BYTES_MAX;
  }

  async #deliver(): Promise<void> {
    const outbox = this.#outbox;
    const { signal } = this.#closing;
    for (let failures = 0; !signal.aborted;) {
      if (outbox.spans === 0) await this.#due.wait();
      const positions = [...this.#read];
      const { successes, failure: earlier } = outbox;
      clearTimeout(this.#gathering);
      outbox.add(this.#gathered.values());
      [this.#gathered, this.#gatheredBytes, this.#gathering] = [new Map<string, SpanChange>(), 0, undefined];
      await outbox.round(signal);
      this.#room.ring();
      if (outbox.successes > successes) failures = 0;
      if (outbox.spans === 0) await this.#save(positions);
      else if (!signal.aborted) {
        const { message: cause, retryAfterMs = 0 } = outbox.failure ?? {};
        if (cause !== earlier?.message) this.#logger.error({ cause }, "spans cannot be sent, and will be tried again");
        this.#hurry = new AbortController();
        await rest(Math.min(retryAfterMs, RETRY_AFTER_MS_MAX), signal);
        await rest(backoffMs(failures++), this.#hurry.signal);
      }
    }
  }

  async #save(positions: number[]): Promise<void> {
    if (String(positions) === String(this.checkpoint.positions)) return;
    const checkpoint = { ...this.checkpoint, positions };
    await this.options.storage.put(keyOf(this.destination), bytesOf(checkpoint)).catch((err: unknown) => {
      this.#logger.error({ err }, "the export's checkpoint was not stored, so a restart may send spans again");
    });
    this.checkpoint = checkpoint;
    this.#erased.forget(positions);
    for (const look of this.#flushes) look();
  }
}

/** A destination that is down must not keep a process alive. */
const rest = (ms: number, signal: AbortSignal): Promise<void> =>
  sleep(ms, undefined, { signal, ref: false }).catch(() => undefined);
