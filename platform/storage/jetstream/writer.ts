import { randomBytes } from "node:crypto";
import type { StoredCommit } from "../storage.js";
import { PATIENCE_MS, answerOf, noAnswer } from "./api.js";
import { conditionHeader, settle, type Write } from "./conditional-write.js";
import type { Connection, Message } from "./connection.js";
import type { RecordsStream } from "./streams.js";

/** A batch shares its syncs but costs about as much as this many single writes. */
const BATCH_COMMITS_MIN = 12;
/** The server takes 1,000. */
const BATCH_COMMITS_MAX = 500;
/** Were all Runs in one batch, this process and the server would take turns to be idle. So this many go as two. */
const BATCH_SPLIT = 160;
const BATCH_BYTES_MAX = 4 * 1024 * 1024;
/** Where there are no batches. More would only wait in its queue until they time out. */
const SINGLES_OPEN_MAX = 128;
const OFFLINE_CHECK_MS = 100;

interface Append extends Write {
  runId: string;
  since: number;
  resolve: (position: number | undefined) => void;
  reject: (error: unknown) => void;
}

/** Appends to one stream, with group commit: what comes while the server is busy goes out together. */
export class Writer {
  /** The highest position that this writer was told of. */
  acknowledged = 0;
  readonly #connection: Connection;
  readonly #stream: RecordsStream;
  readonly #batchPrefix = randomBytes(9).toString("base64url");
  #batchCount = 0;
  #waiting: Append[] = [];
  #batchOpen = false;
  #singlesOpen = 0;
  #scheduled = false;

  constructor(
    connection: Connection,
    stream: RecordsStream,
    private readonly onStored: (commits: StoredCommit[]) => void,
  ) {
    this.#connection = connection;
    this.#stream = stream;
  }

  append(runId: string, subject: string, after: number, data: Uint8Array): Promise<number | undefined> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ runId, subject, after, data, since: performance.now(), resolve, reject });
      this.#schedule();
    });
  }

  /** At the end of this turn of the event loop, when all who were just acknowledged have appended again. */
  #schedule(): void {
    if (this.#scheduled || this.#waiting.length === 0) return;
    this.#scheduled = true;
    if (this.#connection.connected) setImmediate(this.#flush);
    else setTimeout(this.#flush, OFFLINE_CHECK_MS);
  }

  readonly #flush = (): void => {
    this.#scheduled = false;
    this.#expire();
    if (!this.#connection.connected) return this.#schedule();
    if (!this.#stream.atomic) return this.#sendSingly(SINGLES_OPEN_MAX - this.#singlesOpen);
    // One batch at a time: a second would halve their size, and the server pays mostly by the batch.
    if (this.#batchOpen) return;
    if (this.#waiting.length >= BATCH_COMMITS_MIN) this.#sendBatch(this.#takeBatch());
    else if (this.#singlesOpen + this.#waiting.length < BATCH_COMMITS_MIN) this.#sendSingly(this.#waiting.length);
  };

  #expire(): void {
    const oldest = this.#connection.closed ? Infinity : performance.now() - PATIENCE_MS;
    const kept = this.#waiting.findIndex((append) => append.since > oldest);
    if (kept === 0) return;
    const error = noAnswer(this.#connection);
    for (const append of this.#waiting.splice(0, kept < 0 ? Infinity : kept)) append.reject(error);
  }

  #sendSingly(count: number): void {
    for (const append of this.#waiting.splice(0, count)) this.#sendOne(append);
  }

  #sendOne(append: Append): void {
    this.#singlesOpen++;
    this.#connection.send(append.subject, append.data, conditionHeader(append.after), (reply) => {
      this.#singlesOpen--;
      this.#onReply([append], reply);
    });
  }

  /** The server refuses a batch with two conditions on one subject, so a Run's second Commit goes by itself. */
  #takeBatch(): Append[] {
    const batch = new Map<string, Append>();
    const { length } = this.#waiting;
    const count = Math.min(length >= BATCH_SPLIT ? length / 2 : length, BATCH_COMMITS_MAX);
    let taken = 0;
    for (let bytes = 0; taken < count && bytes < BATCH_BYTES_MAX; taken++) {
      const append = this.#waiting[taken]!;
      bytes += append.data.length;
      if (batch.has(append.subject)) queueMicrotask(() => this.#sendOne(append));
      else batch.set(append.subject, append);
    }
    this.#waiting.splice(0, taken);
    return [...batch.values()];
  }

  #sendBatch(batch: Append[]): void {
    this.#batchOpen = true;
    const batchHeaders = `Nats-Batch-Id: ${this.#batchPrefix}${(this.#batchCount++).toString(36)}\r\nNats-Batch-Sequence: `;
    batch.forEach(({ subject, after, data }, index) => {
      const headers = `${conditionHeader(after)}${batchHeaders}${index + 1}\r\n`;
      if (index < batch.length - 1) return this.#connection.publish(subject, data, headers);
      this.#connection.send(subject, data, `${headers}Nats-Batch-Commit: 1\r\n`, (reply) => {
        this.#batchOpen = false;
        // Before those just acknowledged can join them, so that the server has work while this process has.
        if (this.#waiting.length >= BATCH_COMMITS_MIN) this.#flush();
        this.#onReply(batch, reply);
      });
    });
  }

  #onReply(sent: Append[], reply: Message | undefined): void {
    this.#schedule();
    const ack = answerOf<{ seq: number; count?: number }>(reply);
    // A server that knows nothing of batches stores their messages one by one, and gives no count.
    if (ack && !ack.error && ack.seq > 0 && (ack.count ?? 1) === sent.length) {
      const first = ack.seq - sent.length + 1;
      this.onStored(
        sent.map(({ runId, data }, index) => ({ runId, stream: this.#stream.index, position: first + index, data })),
      );
      sent.forEach((append, index) => this.#resolve(append, first + index));
      return;
    }
    for (const append of sent) {
      settle(this.#connection, this.#stream.name, append, append.since).then(
        (position) => this.#resolve(append, position),
        append.reject,
      );
    }
  }

  #resolve(append: Append, position: number | undefined): void {
    this.acknowledged = Math.max(this.acknowledged, position ?? 0);
    append.resolve(position);
  }
}
