// What the reference agent's model and tool say. The executor answers with it, and the client checks against it.
import { createHash } from "node:crypto";

const REPLY_LENGTH = 200;
const DETAIL_LENGTH = 1024;

/** Text that cannot be compressed below half, and that differs for every seed. */
function filler(length, seed) {
  const hash = createHash("shake256", { outputLength: length / 2 });
  return hash.update(seed).digest("hex");
}

export const replyText = (question, turn) => filler(REPLY_LENGTH, `${question}/${turn}`);
export const orderOf = (orderId) => ({ orderId, status: "shipped", detail: filler(DETAIL_LENGTH, orderId) });
export const USAGE = { input: 900, cacheRead: 0, cacheWrite: 0, output: 60, reasoning: 0 };
