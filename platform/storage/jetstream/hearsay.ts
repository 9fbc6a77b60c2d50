import type { StoredCommit } from "../storage.js";
import type { Connection } from "./connection.js";

const POSITION_BYTES = 6;
const RUN_ID_BYTES = 36;
const HEAD_BYTES = RUN_ID_BYTES + 4;
/** Single writes are passed on for this long after a batch, or each would look like another writer's. */
const BUSY_MS = 100;

/**
 * Passes a writer's acknowledged Commits to the tails of other processes, a batch in one message. A consumer sends each
 * of them every Commit by itself, and before its sync. This may be lost, which shows as a gap in the positions.
 */
export class Hearsay {
  readonly #subject: string;
  #batchMs = -Infinity;

  constructor(
    private readonly connection: Connection,
    private readonly stream: number,
  ) {
    this.#subject = `runnel.acknowledged.${stream}`;
  }

  /** `commits` are at consecutive positions. */
  tell(commits: readonly StoredCommit[]): void {
    if (commits.length > 1) this.#batchMs = performance.now();
    const bytes = commits.reduce((sum, { data }) => sum + HEAD_BYTES + data.length, POSITION_BYTES);
    if (!commits[0] || performance.now() - this.#batchMs > BUSY_MS || bytes > this.connection.server.maxPayload) return;
    const message = Buffer.allocUnsafe(bytes);
    let at = message.writeUIntLE(commits[0].position, 0, POSITION_BYTES);
    for (const { runId, data } of commits) {
      at = message.writeUInt32LE(data.length, at + message.write(runId, at, "latin1"));
      message.set(data, at);
      at += data.length;
    }
    this.connection.publish(this.#subject, message);
  }

  /** Returns what ends the subscription. */
  listen(onCommits: (commits: StoredCommit[]) => void): () => void {
    return this.connection.subscribe(this.#subject, ({ data }) => {
      const message = Buffer.from(data.buffer, data.byteOffset, data.length);
      const first = message.readUIntLE(0, POSITION_BYTES);
      const commits: StoredCommit[] = [];
      for (let at = POSITION_BYTES, end; at < message.length; at = end) {
        end = at + HEAD_BYTES + message.readUInt32LE(at + RUN_ID_BYTES);
        commits.push({
          runId: message.toString("latin1", at, at + RUN_ID_BYTES),
          stream: this.stream,
          position: first + commits.length,
          data: message.subarray(at + HEAD_BYTES, end),
        });
      }
      onCommits(commits);
    });
  }
}
