import { randomBytes } from "node:crypto";

/** It only has to differ from the few Commits proposed at the same place in the same Run. */
const ID_BYTES = 8;
/** Asking the system for random bytes costs the same for 8 as for thousands. */
const POOL_BYTES = 4096;

let pool = Buffer.alloc(0);
let used = 0;

export function newCommitId(): Uint8Array {
  if (used === pool.length) [pool, used] = [randomBytes(POOL_BYTES), 0];
  return pool.subarray(used, (used += ID_BYTES));
}
