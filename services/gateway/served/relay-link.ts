import type { GatewayNote, RelayNote, RelayRequest } from "../../../gen/runnel/internal/v1/relay.js";
import { batching } from "../../../platform/batch.js";
import { backoffMs } from "../../../platform/retry.js";
import type { Peer } from "../../../platform/rpc/service.js";
import type { SchedulerService } from "../../../platform/rpc/services.js";

export interface RelayLinkOptions {
  scheduler: SchedulerService;
  /** A new stream needs to be told everything. */
  onOpen(): void;
  onNote(note: Exclude<NonNullable<RelayNote["note"]>, { $case: "echo" }>): void;
}

const BEATS_PER_LEASE = 5;
const FIRST_LEASE_MS = 10_000;

/** A gateway's stream to the scheduler, opened again whenever it breaks or falls silent. */
export class RelayLink {
  #stream: { peer: Peer<RelayRequest>; send(note: GatewayNote, bytes?: number): void } | undefined;
  #timer: NodeJS.Timeout | undefined;
  #leaseMs = FIRST_LEASE_MS;
  #echoedBeat = -Infinity;
  #unanswered = 0;
  #failures = 0;

  constructor(private readonly options: RelayLinkOptions) {}

  /** Once this is false the scheduler may have given up on this gateway's calls, so none must start. */
  get isLeased(): boolean {
    return performance.now() < this.#echoedBeat + this.#leaseMs;
  }

  /** Whether the scheduler has heard all up to that beat, and all that it sent before has come. */
  hasEchoed(beat: number): boolean {
    return this.#echoedBeat >= beat;
  }

  open(): void {
    const peer = this.options.scheduler.relay({
      send: ({ notes }) => {
        // A call from an earlier stream may have been declared unsent since.
        if (this.#stream?.peer !== peer) return;
        this.#unanswered = this.#failures = 0;
        for (const { note } of notes) {
          if (note?.$case === "echo") this.#echoed(note.value.beat, note.value.leaseMs);
          else if (note) this.options.onNote(note);
        }
      },
      close: () => void (this.#stream?.peer === peer && this.#reopen()),
    });
    this.#stream = { peer, send: batching((notes) => this.#stream?.peer === peer && peer.send({ notes })) };
    this.#unanswered = 0;
    this.options.onOpen();
    this.#beatLater();
  }

  /** A note told while the stream is down is dropped. */
  tell(note: NonNullable<GatewayNote["note"]>, bytes?: number): void {
    this.#stream?.send({ note }, bytes);
  }

  beat(): number {
    const beat = performance.now();
    this.tell({ $case: "beat", value: beat });
    return beat;
  }

  close(): void {
    clearTimeout(this.#timer);
    const stream = this.#stream;
    this.#stream = undefined;
    stream?.peer.close();
  }

  #echoed(beat: number, leaseMs: number): void {
    this.#echoedBeat = beat;
    if (leaseMs === this.#leaseMs) return;
    this.#leaseMs = leaseMs;
    this.#beatLater();
  }

  /** Beats are counted rather than timed, so that a stall of this process is not blamed on the scheduler. */
  #beatLater(): void {
    clearTimeout(this.#timer);
    this.#timer = setInterval(
      () => (++this.#unanswered > BEATS_PER_LEASE ? this.#reopen() : this.beat()),
      this.#leaseMs / BEATS_PER_LEASE,
    ).unref();
  }

  #reopen(): void {
    this.close();
    this.#timer = setTimeout(() => this.open(), backoffMs(Math.min(this.#failures++, 3))).unref();
  }
}
