import { Unavailable } from "../../../core/errors.js";
import { leaderGet, type StoredMessage } from "./api.js";
import type { Connection } from "./connection.js";
import { directGet } from "./direct-get.js";

const END_OF_BATCH = 204;

/**
 * One try for a subject's last message, which is never older than a write that was acknowledged before the call.
 *
 * A get does not say who answered it. That is safe only while every replica is in touch with the leader: otherwise
 * one may be an old leader that has just woken, and answers first. Then the real leader is asked how far the stream
 * goes, and the message is taken from a replica that shows it has got that far.
 */
export async function lastMessage(
  connection: Connection,
  stream: string,
  subject: string,
): Promise<StoredMessage | undefined> {
  const { leaders } = connection;
  if (!leaders.isUndisputed(stream)) {
    const { state } = await leaders.info(stream, { subjects_filter: subject });
    if (!state.subjects) return undefined;
    if (!leaders.isUndisputed(stream)) return fromReplica(connection, stream, subject, state.last_seq);
  }
  return leaderGet(connection, stream, { last_by_subj: subject });
}

function fromReplica(connection: Connection, stream: string, subject: string, head: number): Promise<StoredMessage> {
  let last: StoredMessage | undefined;
  return new Promise((resolve, reject) => {
    directGet(connection, stream, { multi_last: [subject] }, (reply) => {
      const headers = reply?.headers;
      if (reply && headers?.code === 0) {
        const position = Number(headers.get("Nats-Sequence"));
        last = { subject: headers.get("Nats-Subject"), position, data: reply.data };
        return "more";
      }
      if (last && headers?.code === END_OF_BATCH && Number(headers.get("Nats-UpTo-Sequence")) >= head) resolve(last);
      else reject(new Unavailable(`No replica of stream ${stream} is up to date.`));
      return undefined;
    });
  });
}
