import { expect } from "vitest";
import type { Client, RunReport, Wait } from "../../sdk/index.js";
import { until, type Agent, type Run } from "../harness/index.js";

/** The open Waits, once the Run has nothing else to do. */
export async function parked(run: Run): Promise<Wait[]> {
  return (await run.reaches("waiting")).waits;
}

/** Approves the one Wait that the Run comes to. */
export async function approve(client: Client, run: Run): Promise<void> {
  const waits = await parked(run);
  expect(waits).toHaveLength(1);
  await client.resume(run.id, { waitId: waits[0].id, approved: true });
}

export const started = (agent: Agent, count = 1) => until(() => agent.effects.length >= count);

export const outcomesOf = ({ toolCalls }: RunReport) => toolCalls.map(({ outcome }) => outcome);

/** The user's messages in the model's latest request. */
export const heardBy = ({ requests }: Agent) =>
  requests.at(-1)!.messages.flatMap(({ role, content }) => (role === "user" ? content : []));

/** The name of the error that a call ends with, or "ok". */
export const endOf = (call: Promise<unknown>): Promise<string> =>
  call.then(
    () => "ok",
    (error) => error.name,
  );

/** How a command ends, having checked that it wrote nothing. The Run must be at rest. */
export async function harmless(run: Run, command: () => Promise<unknown>): Promise<string> {
  const before = await run.records();
  const end = await endOf(command());
  expect(await run.records()).toEqual(before);
  return end;
}
