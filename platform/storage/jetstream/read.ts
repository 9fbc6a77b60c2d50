import { PAGE_BYTES } from "../checks.js";
import type { Page, StoredCommit } from "../storage.js";
import { leaderGet, retrying, type StoredMessage } from "./api.js";
import type { Connection } from "./connection.js";
import { directGet } from "./direct-get.js";
import { lastMessage } from "./last-message.js";
import { serverIsAtLeast } from "./server-checks.js";
import type { RecordsStream } from "./streams.js";
import { runFilter } from "./subjects.js";

/** A batch holds up appends to the stream while the server gathers it. */
const BATCH_COMMITS_MAX = 1000;
/** A reader that resumes is seldom further behind, and single gets need no pending count. */
const SINGLE_GETS_FIRST = 3;

/** The leader names the Run's owner and last Commit. Any replica may then supply those before it. */
export async function readRun(
  connection: Connection,
  stream: RecordsStream,
  runId: string,
  after: number,
): Promise<Page> {
  const head = await retrying(connection, () => lastMessage(connection, stream.name, runFilter("records", runId)));
  const commits: StoredCommit[] = [];
  let [reached, bytes] = [after, 0];
  while (head && reached < head.position) {
    if (bytes >= PAGE_BYTES) return { commits, more: true };
    const query = { next_by_subj: head.subject, seq: reached + 1 };
    const batched = batchIsCheap(connection, reached, commits.length);
    const found = batched ? await getBatch(connection, stream.name, { ...query, max_bytes: PAGE_BYTES - bytes }) : [];
    if (found.length === 0) {
      const next = await retrying(connection, () => leaderGet(connection, stream.name, query));
      // A former leader has answered, or the Run has been removed. The next page's head tells which.
      if (!next) return { commits, more: true };
      found.push(next);
    }
    for (const { position, data } of found) {
      commits.push({ runId, stream: stream.index, position, data });
      reached = position;
      bytes += data.length;
    }
  }
  return { commits, more: false };
}

/**
 * For a batch the server counts the subject's pending messages. From the stream's start that is a look-up. From its
 * middle it visits the Run's own blocks on 2.15.1, and on older servers up to half of the stream.
 */
function batchIsCheap(connection: Connection, after: number, commitsRead: number): boolean {
  if (after === 0) return serverIsAtLeast(connection, "2.11");
  return commitsRead >= SINGLE_GETS_FIRST && serverIsAtLeast(connection, "2.15.1");
}

/** Gives an unbroken start of what was asked for, which is less or nothing if a replica lags or replies get lost. */
function getBatch(connection: Connection, stream: string, query: object): Promise<Omit<StoredMessage, "subject">[]> {
  const found: Omit<StoredMessage, "subject">[] = [];
  return new Promise((resolve) => {
    directGet(connection, stream, { batch: BATCH_COMMITS_MAX, ...query }, (reply) => {
      const headers = reply?.headers;
      const follows = headers?.code === 0 && headers.get("Nats-Last-Sequence") === String(found.at(-1)?.position ?? 0);
      if (!reply || !follows) return resolve(found);
      found.push({ position: Number(headers.get("Nats-Sequence")), data: reply.data });
      return "more";
    });
  });
}
