import { StorageFull, Unavailable } from "../../../core/errors.js";
import { leaderGet, refusal, request, retrying, type ApiError } from "./api.js";
import type { Connection } from "./connection.js";
import { DISK_FULL } from "./monitor.js";

export interface Write {
  subject: string;
  /** The position of the subject's last message, or 0. */
  after: number;
  data: Uint8Array;
}

const WRONG_LAST_SEQUENCE = 10071;
const STREAM_FULL = /maximum (bytes|messages) exceeded/;
/** The account's limit, the server's limit, and no room for a new stream. */
const OUT_OF_RESOURCES = [10002, 10023, 10047];

export function conditionHeader(after: number): string {
  return `Nats-Expected-Last-Subject-Sequence: ${after}\r\n`;
}

export function storageFull({ err_code, description }: ApiError): StorageFull | undefined {
  if (DISK_FULL.test(description)) return diskFull();
  if (!OUT_OF_RESOURCES.includes(err_code) && !STREAM_FULL.test(description)) return undefined;
  return new StorageFull(
    `JetStream's store is full: ${description} (${err_code}). Raise max_file_store, or the account's or stream's limit.`,
  );
}

function diskFull(): StorageFull {
  return new StorageFull("JetStream's disk is full. Free some space, then restart nats-server.");
}

/** One try. Gives the new position, or else where the subject's last message is. */
export async function writeOnce(connection: Connection, write: Write): Promise<{ stored: number } | { last: number }> {
  const ack = await request<{ seq: number }>(connection, write.subject, write.data, conditionHeader(write.after)).catch(
    async (error: unknown) => {
      throw connection.connected && (await connection.monitor.diskIsFull()) ? diskFull() : error;
    },
  );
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
