import { randomUUID } from "node:crypto";
import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import { getChunks, putChunks } from "../../platform/chunks.js";
import type { Storage } from "../../platform/storage/storage.js";
import type { Facts } from "./row.js";

/** The table as of a checkpoint. It only saves time: without one, the streams are read from the start. */
export interface Snapshot {
  checkpoint: number[];
  rows: Facts[];
  /** Runs whose logs this release could not read. */
  aside: string[];
  /** Those of them that are of a newer format. */
  newer: string[];
  /** Runs whose logs are still to be checked. */
  doubted?: string[];
}

/** Part of the key, so that a release whose `Facts` differ never reads another's. */
const LATEST = "scheduler.snapshot.v1";

const latestIn = async (storage: Storage): Promise<string | undefined> => {
  const pointer = await storage.get(LATEST);
  return pointer && Buffer.from(pointer).toString();
};

export async function loadSnapshot(storage: Storage): Promise<Snapshot> {
  const prefix = await latestIn(storage);
  const data = prefix && (await getChunks(storage, prefix));
  if (!data) return { checkpoint: Array<number>(storage.streams).fill(0), rows: [], aside: [], newer: [] };
  return JSON.parse((await promisify(gunzip)(data)).toString()) as Snapshot;
}

export async function saveSnapshot(storage: Storage, snapshot: Snapshot): Promise<void> {
  const data = await promisify(gzip)(JSON.stringify(snapshot), { level: 1 });
  const previous = await latestIn(storage);
  const prefix = `snapshot.${randomUUID()}`;
  await putChunks(storage, prefix, data);
  await storage.put(LATEST, Buffer.from(prefix));
  if (previous) await storage.remove(previous);
}
