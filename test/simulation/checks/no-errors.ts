import type { Complaint, History } from "../history.js";
import { POLICY_DOWN } from "../scenario/policy.js";
import type { World } from "../world.js";
import { ensure } from "./check.js";

function isExpected(history: History, { error, runId = "" }: Complaint): boolean {
  if (!(error instanceof Error)) return false;
  if (error === POLICY_DOWN || error.message.startsWith("It gave no verdict within")) return true;
  const run = history.runs.get(runId);
  return run !== undefined && [run, ...history.ancestorsOf(run)].some(({ plant }) => plant?.error === error.name);
}

/** No service logs an error or throws one by accident, apart from naming a planted log or a broken policy. */
export function noErrors({ history }: World): void {
  for (const complaint of history.complaints) {
    if (isExpected(history, complaint)) continue;
    const { message, error, runId = "" } = complaint;
    ensure(false, history.runs.get(runId), `${message}: ${error instanceof Error ? error.stack : error}`);
  }
}
