import type { History, RunHistory } from "../history.js";
import type { World } from "../world.js";
import { ensure } from "./check.js";

export const continuesNewer = (history: History, run: RunHistory): boolean =>
  history.ancestorsOf(run).some(({ plant }) => plant?.error === "NewerFormat");

/** Whether a Run need not settle: its log is spoilt, or it waits for a child or an earlier Run that never will. */
export function isLeftAlone(history: History, run: RunHistory): boolean {
  const waitsForSpoilt = ({ plant, openWaits }: RunHistory): boolean =>
    !plant &&
    openWaits.some(({ childRunId }) => {
      const child = history.runs.get(childRunId);
      return child && (child.plant?.error === "NewerFormat" || waitsForSpoilt(child));
    });
  if (run.plant) return true;
  return waitsForSpoilt(run) || history.ancestorsOf(run).some(waitsForSpoilt);
}

/** Guarantee 9: an impossible log is refused and never repaired, and a newer one is not called corrupt. */
export function corruptLogs({ history }: World): void {
  for (const run of history.runs.values()) {
    const { plant, lastStatus } = run;
    const refusal = lastStatus instanceof Error ? lastStatus.name : undefined;
    const showsNewerChild = history.treeOf(run).some((below) => below.plant?.error === "NewerFormat");
    ensure(
      refusal === plant?.error || (!plant && refusal === "NewerFormat" && showsNewerChild),
      run,
      `its log holds ${plant?.kind ?? "no flaw"}, and status gave ${refusal ?? "no error"}`,
    );
    ensure(!plant?.followers, run, `its log went on after a Commit with ${plant?.kind}`);
    if (run.settlement?.failure?.code !== "HistoryUnreadable") continue;
    const cause = history.ancestorsOf(run).some((earlier) => earlier.plant?.error === "CorruptLog");
    ensure(cause, run, "it failed for its history, in which no log is corrupt");
  }
}
