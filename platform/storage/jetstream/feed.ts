import type { StoredCommit } from "../storage.js";
import type { Connection } from "./connection.js";
import { Consumer } from "./consumer.js";
import type { Hearsay } from "./hearsay.js";
import type { Live } from "./live.js";
import type { RecordsStream } from "./streams.js";

const REOPEN_MS = 100;
/** How long after the last acknowledgement a resting consumer comes back, and so how late another's write can be seen. */
const REST_MS = 30;
/** How long after a sign of another writer the consumer is kept on, since it would only be wanted again. */
const COMPANY_MS = 10_000;
/** So many Commits with no pause of `REST_MS` between them repay making the consumer again. */
const BUSY_COMMITS = 12;
const WARNING_INTERVAL_MS = 10_000;

/** A tail's place in one stream. */
export interface Follower {
  /** Of the last Commit that it took. */
  position: number;
  take(commits: StoredCommit[]): void;
  isFull(): boolean;
}

/** A position in the stream that outlives its consumers, and those who read from it. */
interface Cursor {
  position: number;
  followers: Set<Follower>;
  consumer?: Consumer;
  reopening?: NodeJS.Timeout;
  /** Its consumer is closed, because acknowledgements bring all that the consumer would. */
  resting?: boolean;
}

/**
 * Feeds one stream to the tails of this process.
 *
 * Those that have caught up share one cursor, which also serves `live`. It waits for nobody: a tail that is full
 * leaves it, and catches up again on a cursor of its own, at its own pace.
 */
export class Feed {
  readonly #connection: Connection;
  readonly #stream: RecordsStream;
  readonly #live: Live;
  readonly #cursors = new Map<Follower, Cursor>();
  #shared: Cursor | undefined;
  #stopListening: (() => void) | undefined;
  #lastWarning = -Infinity;
  #lastGap = -Infinity;
  #lastAcknowledged = -Infinity;
  #unpaused = 0;

  constructor(
    connection: Connection,
    stream: RecordsStream,
    live: Live,
    private readonly hearsay: Hearsay,
  ) {
    this.#connection = connection;
    this.#stream = stream;
    this.#live = live;
  }

  /** To be called whenever the follower has room. */
  supply(follower: Follower): void {
    const cursor = this.#cursors.get(follower);
    if (cursor) return cursor.consumer?.pull();
    if (this.#shared && follower.position >= this.#shared.position) return this.#join(follower, this.#shared);
    const own: Cursor = { position: follower.position, followers: new Set() };
    this.#join(follower, own);
    this.#open(own);
  }

  /**
   * Takes Commits at consecutive positions as the server acknowledges them, to this process or to one that passes them
   * on. While they come thick and fast and nobody else writes at all, the server need not send the same bytes back.
   */
  acknowledged(commits: StoredCommit[]): void {
    const shared = this.#shared;
    if (!shared || !commits[0]) return;
    if (commits[0].position > shared.position + 1) {
      // A consumer that is open may only be a moment behind.
      if (!shared.resting) return;
      this.#lastGap = performance.now();
      return this.#open(shared);
    }
    const nowMs = performance.now();
    this.#unpaused = commits.length + (nowMs - this.#lastAcknowledged < REST_MS ? this.#unpaused : 0);
    this.#lastAcknowledged = nowMs;
    if (shared.resting) shared.reopening?.refresh();
    else if (this.#stream.atomic && this.#unpaused >= BUSY_COMMITS && nowMs - this.#lastGap > COMPANY_MS) {
      shared.resting = true;
      shared.consumer?.close();
      clearTimeout(shared.reopening);
      shared.reopening = setTimeout(() => this.#open(shared), REST_MS);
    }
    this.#onCommits(shared, commits, true);
  }

  leave(follower: Follower): void {
    const cursor = this.#cursors.get(follower);
    if (!cursor) return;
    this.#cursors.delete(follower);
    cursor.followers.delete(follower);
    if (cursor.followers.size > 0) return;
    clearTimeout(cursor.reopening);
    cursor.consumer?.close();
    if (cursor !== this.#shared) return;
    this.#shared = undefined;
    this.#stopListening?.();
    this.#live.feedStopped();
  }

  #join(follower: Follower, cursor: Cursor): void {
    this.leave(follower);
    this.#cursors.set(follower, cursor);
    cursor.followers.add(follower);
  }

  #open(cursor: Cursor): void {
    cursor.resting = false;
    clearTimeout(cursor.reopening);
    const reopen = () => void (cursor.reopening = setTimeout(() => this.#open(cursor), REOPEN_MS));
    if (!this.#connection.connected) return reopen();
    cursor.consumer = new Consumer(this.#connection, this.#stream, cursor.position, {
      onCommits: (commits, atHead) => this.#onCommits(cursor, commits, atHead),
      wantsMore: () => cursor === this.#shared || [...cursor.followers].every((follower) => !follower.isFull()),
      onBroken: (reason) => {
        this.#warn(reason);
        reopen();
      },
    });
  }

  #warn(reason: string): void {
    if (performance.now() - this.#lastWarning < WARNING_INTERVAL_MS) return;
    this.#lastWarning = performance.now();
    this.#connection.logger.warn({ stream: this.#stream.name, reason }, "Replacing a tail's consumer");
  }

  #onCommits(cursor: Cursor, given: StoredCommit[], atHead: boolean): void {
    // The consumer and the acknowledgements both bring this process's own Commits.
    const commits = given.filter(({ position }) => position > cursor.position);
    cursor.position = commits.at(-1)?.position ?? cursor.position;
    if (cursor === this.#shared) this.#live.feed(commits);
    for (const follower of cursor.followers) {
      follower.take(commits);
      if (cursor === this.#shared) {
        if (follower.isFull()) this.leave(follower);
      } else if (!follower.isFull()) {
        this.#share(follower, cursor, atHead);
      }
    }
  }

  #share(follower: Follower, own: Cursor, atHead: boolean): void {
    if (this.#shared) {
      if (own.position >= this.#shared.position) this.#join(follower, this.#shared);
    } else if (atHead) {
      this.#shared = own;
      if (this.#stream.atomic) this.#stopListening = this.hearsay.listen((commits) => this.acknowledged(commits));
      this.#live.feedStarted();
    }
  }
}
