import type { Complaint } from "../history.js";
import { POLICY_DOWN } from "../scenario/policy.js";
import type { World } from "../world.js";
import { ensure } from "./check.js";

function isExpected({ history, healedMs }: World, { error, runId = "", atMs }: Complaint): boolean {
  if (!(error instanceof Error)) return false;
  if (error === POLICY_DOWN || error.message.startsWith("It gave no verdict within")) return true;
  const run = history.runs.get(runId);
  if (!run || run.plant?.error === error.name) return run !== undefined;
  // An executor may be the first to find that a history is spoilt. Once is enough.
  const repeats = history.complaints.some(
    (other) => other.runId === runId && other.atMs > healedMs && other.atMs < atMs,
  );
  return !repeats && history.ancestorsOf(run).some(({ plant }) => plant?.error === error.name);
}

/** No service logs an error or throws one by accident, apart from naming a planted log or a broken policy. */
export function noErrors(world: World): void {
  const { history } = world;
  for (const complaint of history.complaints) {
    if (isExpected(world, complaint)) continue;
    const { message, error, runId = "" } = complaint;
    ensure(false, history.runs.get(runId), `${message}: ${error instanceof Error ? error.stack : error}`);
  }
}
