import type { History, RunHistory } from "../history.js";
import type { World } from "../world.js";
import { ensure } from "./check.js";

/**
 * Whether a Run need not settle: its log is spoilt, or it continues one that is left to a newer release. A corrupt log
 * also holds up its Thread until something reads it, which for a Wait or a hung call is when their limits run out.
 */
export function isLeftAlone(history: History, run: RunHistory): boolean {
  const holdsUp = (earlier: RunHistory): boolean =>
    earlier.plant?.error === "NewerFormat" ||
    (earlier.plant !== undefined &&
      ((earlier.isParked && earlier.openWaits.length > 0) ||
        earlier.inFlight(earlier.toolCalls).some(({ hangs }) => hangs)));
  return run.plant !== undefined || history.ancestorsOf(run).some(holdsUp);
}

/** Guarantee 9: an impossible log is refused and never repaired, and a newer one is not called corrupt. */
export function corruptLogs({ history }: World): void {
  for (const run of history.runs.values()) {
    const { plant, lastStatus } = run;
    const refusal = lastStatus instanceof Error ? lastStatus.name : undefined;
    ensure(
      refusal === plant?.error,
      run,
      `its log holds ${plant?.kind ?? "no flaw"}, and status gave ${refusal ?? "no error"}`,
    );
    ensure(!plant?.followers, run, `its log went on after a Commit with ${plant?.kind}`);
    if (run.settlement?.failure?.code !== "HistoryUnreadable") continue;
    const cause = history.ancestorsOf(run).some((earlier) => earlier.plant?.error === "CorruptLog");
    ensure(cause, run, "it failed for its history, in which no log is corrupt");
  }
}
