import { VALUE_BYTES_MAX, type Storage } from "./storage/storage.js";

const COUNT_BYTES = 4;
const CHUNK_BYTES = VALUE_BYTES_MAX - COUNT_BYTES;

/** Keeps bytes of any size under a prefix that is never used for other bytes. They appear all at once. */
export async function putChunks(storage: Storage, prefix: string, data: Uint8Array): Promise<void> {
  const count = Math.max(1, Math.ceil(data.length / CHUNK_BYTES));
  const chunk = (index: number): Uint8Array => data.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES);
  // One at a time, so that appends on the same connection get their turn.
  for (let index = 1; index < count; index++) await storage.create(`${prefix}.${index}`, chunk(index));
  const first = Buffer.concat([Buffer.alloc(COUNT_BYTES), chunk(0)]);
  first.writeUInt32BE(count);
  await storage.create(`${prefix}.0`, first);
}

export async function getChunks(storage: Storage, prefix: string): Promise<Buffer | undefined> {
  const first = await storage.get(`${prefix}.0`);
  if (!first) return undefined;
  const chunks = [first.subarray(COUNT_BYTES)];
  for (let index = 1; index < new DataView(first.buffer, first.byteOffset).getUint32(0); index++) {
    const chunk = await storage.get(`${prefix}.${index}`);
    if (!chunk) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
