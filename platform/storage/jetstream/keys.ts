import { Unavailable } from "../../../core/errors.js";
import { demand, retrying } from "./api.js";
import { writeOnce } from "./conditional-write.js";
import type { Connection } from "./connection.js";
import { lastMessage } from "./last-message.js";
import { KEYS_STREAM } from "./subjects.js";

async function lastValue(connection: Connection, subject: string): Promise<Uint8Array | undefined> {
  return (await lastMessage(connection, KEYS_STREAM, subject))?.data;
}

export function getValue(connection: Connection, subject: string): Promise<Uint8Array | undefined> {
  return retrying(connection, () => lastValue(connection, subject));
}

/** Conditional too, so that a copy which was held up on the way cannot undo a later put. */
export function putValue(connection: Connection, subject: string, data: Uint8Array, since: number): Promise<void> {
  const attempt = async () => {
    const first = await writeOnce(connection, { subject, after: 0, data });
    if ("stored" in first || "stored" in (await writeOnce(connection, { subject, after: first.last, data }))) return;
    throw new Unavailable(`Others keep writing ${subject}.`);
  };
  return retrying(connection, attempt, since);
}

export function createValue(connection: Connection, subject: string, data: Uint8Array): Promise<Uint8Array> {
  return retrying(connection, async () => {
    if ("stored" in (await writeOnce(connection, { subject, after: 0, data }))) return data;
    const value = await lastValue(connection, subject);
    if (!value) throw new Unavailable(`Others keep removing ${subject}.`);
    return value;
  });
}

export async function listSubjects(connection: Connection, filter: string, stream = KEYS_STREAM): Promise<string[]> {
  const subjects = new Set<string>();
  for (let offset = 0; ;) {
    const { total = 0, state } = await retrying(connection, () =>
      connection.leaders.info(stream, { subjects_filter: filter, offset }),
    );
    const page = Object.keys(state.subjects ?? {});
    for (const subject of page) subjects.add(subject);
    offset += page.length;
    if (page.length === 0 || offset >= total) return [...subjects];
  }
}

export async function removeSubjects(connection: Connection, filter: string): Promise<void> {
  await retrying(connection, () => demand(connection, `STREAM.PURGE.${KEYS_STREAM}`, { filter }));
}
