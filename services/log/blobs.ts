import { CorruptLog, InvalidArgument } from "../../core/errors.js";
import { sha256 } from "../../core/ids.js";
import { getChunks, putChunks } from "../../platform/chunks.js";
import type { RunAddress, Storage } from "../../platform/storage/storage.js";

/** A tenant's name may hold anything, and a key may not. */
export const tenantKey = (tenant: string): string => sha256(tenant).slice(0, 32);

const keyOf = ({ tenant, runId }: RunAddress, hash: string): string => `blob.${tenantKey(tenant)}.${runId}.${hash}`;

export function putBlob(storage: Storage, run: RunAddress, blob: { hash: string; data: Uint8Array }): Promise<void> {
  return putChunks(storage, keyOf(run, blob.hash), blob.data);
}

export async function getBlob(storage: Storage, run: RunAddress, hash: string): Promise<Uint8Array> {
  if (!/^[0-9a-f]{64}$/.test(hash)) throw new InvalidArgument("A blob's hash is 64 hex digits.");
  const data = await getChunks(storage, keyOf(run, hash));
  if (!data || sha256(data) !== hash)
    throw new CorruptLog(`Blob ${hash} of Run ${run.runId} is ${data ? "damaged" : "missing"}.`);
  return data;
}
