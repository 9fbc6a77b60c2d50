import assert from "node:assert/strict";
import { agent, type Client } from "runnel-runtime";

/** Each of its Runs waits for one approval. */
export const REFUNDER = agent("refunder").model("refunder").tools("refund").build();

/** Approves the Run's call once it has been parked, and gives the time from `resume` to the tool's start. */
export async function approvalToStartMs(client: Client, runId: string): Promise<number> {
  for await (const { type } of client.stream(runId)) if (type === "attempt_ended") break;
  const { lifecycle, waits, headSeq } = await client.status(runId);
  assert.equal(lifecycle, "waiting");

  const resumedNs = process.hrtime.bigint();
  await client.resume(runId, { waitId: waits[0]!.id, approved: true });
  let startedNs = "";
  for await (const text of client.streamText(runId, { after: headSeq })) startedNs += text;
  assert(BigInt(startedNs) > resumedNs, `the refund of Run ${runId} began before its approval`);
  return Number(BigInt(startedNs) - resumedNs) / 1e6;
}
