import { decodeCommit, decodeHead, type WholeCommit } from "../../core/commit.js";
import { Unavailable } from "../../core/errors.js";
import { MIB } from "../../core/limits.js";
import { Deltas } from "../../gen/runnel/internal/v1/log.js";
import type { Standing } from "../../gen/runnel/v1/record.js";
import type { Storage } from "../../platform/storage/storage.js";
import { Wakeup } from "../../platform/wakeup.js";
import { LiveCall } from "./live-call.js";

/** What one reader may leave unread before it is dropped, to be read from the log instead. */
const BACKLOG_BYTES_MAX = MIB;
/** A lost last Commit leaves no gap to notice, so a quiet Run's head is checked, less and less often. */
const QUIET_MS = [2000, 4000, 8000, 16_000, 30_000];

/** What a reader wants to be woken for: each Commit, tokens too, or only a Wait or the settlement. */
export type Interest = "commits" | "deltas" | "outcome";

/** Decoded when the first reader gets to it. Until then it is a few objects for the collector, not dozens. */
export class LiveCommit {
  readonly standing: Standing;
  readonly #data: Uint8Array;
  #commit: WholeCommit | undefined;

  constructor(
    private readonly runId: string,
    data: Uint8Array,
  ) {
    // A copy, so that it does not keep a whole socket buffer alive.
    this.#data = Buffer.from(data);
    this.standing = decodeHead(runId, data).standing;
  }

  get bytes(): number {
    return this.#data.length;
  }

  /** `undefined` if it is malformed, which reading the log will explain. */
  decode(): WholeCommit | undefined {
    try {
      return (this.#commit ??= decodeCommit(this.runId, this.#data));
    } catch {
      return undefined;
    }
  }
}

/** One reader's unread share of a Run's live traffic. */
export class Inbox {
  readonly wakeup = new Wakeup();
  /** Commits may have been missed. */
  stale = false;
  error: Error | undefined;
  /** The latest model call that deltas have come for. */
  liveCall: LiveCall | undefined;
  #commits: LiveCommit[] = [];
  #heardDeltas = false;
  #bytes = 0;

  constructor(
    readonly interest: Interest,
    readonly leave: () => void,
  ) {}

  take(): { commits: LiveCommit[]; heardDeltas: boolean } {
    const taken = { commits: this.#commits, heardDeltas: this.#heardDeltas };
    this.#commits = [];
    this.#heardDeltas = false;
    this.#bytes = 0;
    return taken;
  }

  add(commit: LiveCommit): void {
    if (commit.standing.erased) this.liveCall = undefined;
    if (commit.standing.erased || (this.#bytes += commit.bytes) > BACKLOG_BYTES_MAX) {
      this.take();
      return this.markStale();
    }
    this.#commits.push(commit);
    const { lifecycle, waitKinds } = commit.standing;
    const matters = this.interest !== "outcome" || lifecycle === "settled" || waitKinds.length > 0;
    if (matters || this.#bytes > BACKLOG_BYTES_MAX / 2) this.wakeup.ring();
  }

  /** What is waiting here is taken first, or it would be read from the log again. The next check is then soon enough. */
  checkHead(): void {
    this.stale ||= this.#commits.length === 0;
    this.wakeup.ring();
  }

  hear(liveCall: LiveCall): void {
    this.liveCall = liveCall;
    this.#heardDeltas = true;
    this.wakeup.ring();
  }

  markStale(): void {
    this.stale = true;
    this.wakeup.ring();
  }
}

/** One Run's subscription, shared by all its readers here, so that each message is decoded once. */
class Feed {
  readonly inboxes = new Set<Inbox>();
  readonly #unsubscribe: () => void;
  #unsubscribeDeltas: (() => void) | undefined;
  #liveCall: LiveCall | undefined;
  #timer: NodeJS.Timeout | undefined;
  #heard = false;
  #quiet = 0;

  constructor(
    private readonly storage: Storage,
    private readonly runId: string,
  ) {
    this.#unsubscribe = storage.live(runId, { onCommit: (data) => this.#onCommit(data), onGap: () => this.#doubt() });
    this.#checkLater();
  }

  listenForDeltas(): void {
    this.#unsubscribeDeltas ??= this.storage.onDeltas(this.runId, (data) => {
      const deltas = Deltas.decode(data);
      this.#heard = true;
      if (!this.#liveCall || deltas.callSeq > this.#liveCall.callSeq) this.#liveCall = new LiveCall(deltas.callSeq);
      if (deltas.callSeq < this.#liveCall.callSeq) return;
      this.#liveCall.add(deltas);
      for (const inbox of this.inboxes) if (inbox.interest === "deltas") inbox.hear(this.#liveCall);
    });
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#unsubscribe();
    this.#unsubscribeDeltas?.();
  }

  #onCommit(data: Uint8Array): void {
    this.#heard = true;
    try {
      const commit = new LiveCommit(this.runId, data);
      for (const inbox of this.inboxes) inbox.add(commit);
    } catch {
      // Reading the log tells each reader what is wrong with it.
      this.#doubt();
    }
  }

  #doubt(): void {
    for (const inbox of this.inboxes) inbox.markStale();
  }

  #checkLater(): void {
    this.#timer = setTimeout(() => {
      this.#quiet = this.#heard ? 0 : Math.min(this.#quiet + 1, QUIET_MS.length - 1);
      if (!this.#heard) for (const inbox of this.inboxes) inbox.checkHead();
      this.#heard = false;
      this.#checkLater();
    }, QUIET_MS[this.#quiet]);
  }
}

export class Feeds {
  readonly #feeds = new Map<string, Feed>();
  #closed: Error | undefined;

  constructor(private readonly storage: Storage) {}

  /** Whoever joins must `leave`. */
  join(runId: string, interest: Interest = "commits"): Inbox {
    if (this.#closed) throw this.#closed;
    const feed = this.#feeds.get(runId) ?? new Feed(this.storage, runId);
    this.#feeds.set(runId, feed);
    const inbox: Inbox = new Inbox(interest, () => {
      if (!feed.inboxes.delete(inbox) || feed.inboxes.size > 0) return;
      feed.close();
      this.#feeds.delete(runId);
    });
    feed.inboxes.add(inbox);
    if (interest === "deltas") feed.listenForDeltas();
    return inbox;
  }

  close(): void {
    this.#closed = new Unavailable("The gateway is shutting down.");
    for (const feed of this.#feeds.values()) {
      for (const inbox of feed.inboxes) {
        inbox.error = this.#closed;
        inbox.wakeup.ring();
        inbox.leave();
      }
    }
  }
}
