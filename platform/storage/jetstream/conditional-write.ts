import { StorageFull, Unavailable } from "../../../core/errors.js";
import { leaderGet, refusal, request, retrying, type ApiError } from "./api.js";
import type { Connection } from "./connection.js";

export interface Write {
  subject: string;
  /** The position of the subject's last message, or 0. */
  after: number;
  data: Uint8Array;
}

const WRONG_LAST_SEQUENCE = 10071;
const STORE_FAILED = 10077;
/** The account's limit, the server's limit, and no room for a new stream. */
const OUT_OF_RESOURCES = [10002, 10023, 10047];

export function conditionHeader(after: number): string {
  return `Nats-Expected-Last-Subject-Sequence: ${after}\r\n`;
}

export function storageFull({ err_code, description }: ApiError): StorageFull | undefined {
  const full =
    OUT_OF_RESOURCES.includes(err_code) ||
    (err_code === STORE_FAILED && /maximum (bytes|messages)|no space|quota/.test(description));
  if (!full) return undefined;
  return new StorageFull(
    `JetStream's store is full: ${description} (${err_code}). ` +
      "Free disk space, or raise max_file_store or the account's or stream's limit.",
  );
}

/** One try. Gives the new position, or else where the subject's last message is. */
export async function writeOnce(connection: Connection, write: Write): Promise<{ stored: number } | { last: number }> {
  const ack = await request<{ seq: number }>(connection, write.subject, write.data, conditionHeader(write.after));
  if (!ack.error) return { stored: ack.seq };
  if (ack.error.err_code === WRONG_LAST_SEQUENCE) return { last: Number(/\d+$/.exec(ack.error.description)?.[0]) };
  throw storageFull(ack.error) ?? refusal(ack.error);
}

/**
 * Settles an append that may or may not have landed. The condition lets at most one copy in, so the same bytes can
 * be sent again, and a conflict is with either an earlier copy or another writer: the successor tells which.
 */
export function settle(
  connection: Connection,
  stream: string,
  write: Write,
  since: number,
): Promise<number | undefined> {
  const attempt = async () => {
    const outcome = await writeOnce(connection, write);
    if ("stored" in outcome) return outcome.stored;
    if (outcome.last < write.after) return undefined;
    const successor = await leaderGet(connection, stream, { next_by_subj: write.subject, seq: write.after + 1 });
    if (!successor) throw new Unavailable(`JetStream's leader for ${stream} is changing.`);
    return Buffer.compare(successor.data, write.data) === 0 ? successor.position : undefined;
  };
  return retrying(connection, attempt, since);
}
