import { AccessDenied, Unauthenticated } from "../../core/errors.js";
import type {
  AttachRequest,
  ExecutorNote,
  Hello,
  Offer,
  SchedulerNote,
} from "../../gen/runnel/internal/v1/scheduler.js";
import { batching } from "../../platform/batch.js";
import type { Logger } from "../../platform/logger.js";
import { backoffMs, pause } from "../../platform/retry.js";
import type { Peer } from "../../platform/rpc/service.js";
import type { SchedulerService } from "../../platform/rpc/services.js";

type Note = NonNullable<ExecutorNote["note"]>;

export interface AttachmentOptions {
  scheduler: SchedulerService;
  logger: Logger;
  hello(): Hello;
  offer(): Offer;
  onNote(note: Exclude<NonNullable<SchedulerNote["note"]>, { $case: "echo" }>): void;
  /** The Leases hold again, after they had lapsed. */
  onLeased(): void;
}

const BEATS_PER_LEASE = 5;

/** An executor's stream to the scheduler, opened again whenever it breaks, and the clock that its Leases run on. */
export class Attachment {
  #stream: { peer: Peer<AttachRequest>; send(note: ExecutorNote, bytes?: number): void } | undefined;
  #timer: NodeJS.Timeout | undefined;
  #leasedUntilMs = 0;
  #leaseMs = 0;
  #failures = 0;
  #closed = false;
  #waiters: { beat: number; resolve(): void; reject(error: Error): void }[] = [];

  constructor(private readonly options: AttachmentOptions) {}

  get isLeased(): boolean {
    return performance.now() < this.#leasedUntilMs;
  }

  open(): void {
    const { scheduler } = this.options;
    const peer = scheduler.attach({
      send: ({ notes }) => {
        for (const { note } of notes) {
          if (note?.$case === "echo") this.#echoed(note.value.beat, note.value.leaseMs);
          else if (note) this.options.onNote(note);
        }
      },
      close: (error) => void (this.#stream?.peer === peer && this.#broken(error)),
    });
    this.#stream = { peer, send: batching((notes) => this.#stream?.peer === peer && peer.send({ notes })) };
    this.tell({ $case: "hello", value: this.options.hello() });
    this.tell({ $case: "offer", value: this.options.offer() });
    this.#beat();
  }

  /** A note told while the stream is down is dropped: the next hello and offer say all that matters. */
  tell(note: Note, bytes?: number): void {
    this.#stream?.send({ note }, bytes);
  }

  /** Resolves once the scheduler has heard all that it has been told, and rejects if the stream breaks first. */
  heard(): Promise<void> {
    return new Promise((resolve, reject) => this.#waiters.push({ beat: this.#beat(), resolve, reject }));
  }

  /** Two round trips: the first brings what was on its way, and the second takes the answers. It waits a second at most. */
  async settled(): Promise<void> {
    if (!this.#stream) return;
    const done = new AbortController();
    await Promise.race([this.heard().then(() => this.heard()), pause(1000, done.signal)]).catch(() => undefined);
    done.abort();
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
    const stream = this.#stream;
    this.#stream = undefined;
    stream?.peer.close();
  }

  #beat(): number {
    const beat = performance.now();
    this.tell({ $case: "beat", value: beat });
    return beat;
  }

  #echoed(beat: number, leaseMs: number): void {
    if (this.#closed) return;
    const lapsed = !this.isLeased;
    this.#leaseMs = leaseMs;
    this.#leasedUntilMs = beat + leaseMs;
    this.#failures = 0;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#beat(), this.isLeased ? leaseMs / BEATS_PER_LEASE : 0).unref();
    for (const waiter of this.#waiters) if (waiter.beat <= beat) waiter.resolve();
    this.#waiters = this.#waiters.filter((waiter) => waiter.beat > beat);
    if (lapsed) this.options.onLeased();
  }

  #broken(error = new Error("The scheduler closed the stream.")): void {
    this.#stream = undefined;
    // The scheduler keeps a closed stream's Leases for a tenth of the usual time.
    this.#leasedUntilMs = Math.min(this.#leasedUntilMs, performance.now() + this.#leaseMs / 20);
    const refused = error instanceof Unauthenticated || error instanceof AccessDenied;
    if (this.#failures === 0)
      this.options.logger[refused ? "error" : "warn"]({ err: error }, "the executor is not attached; trying on");
    for (const waiter of this.#waiters.splice(0)) waiter.reject(error);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.open(), refused ? 1000 : backoffMs(Math.min(this.#failures, 3)));
    this.#failures++;
  }
}
