import type { RunHistory } from "../history.js";
import type { World } from "../world.js";
import { ensure, hasRepeats } from "./check.js";

/** A few messages' time. */
const STOP_MS_MAX = 100;

/** With nothing in its way a stop goes down at once. A child that soon ends by itself would hide that from `progress`. */
function checkStopsPassDown({ history, settings: { weather } }: World, run: RunHistory): void {
  if (history.faults.length > 0 || weather.slow + weather.lost > 0 || run.plant) return;
  for (const { call, childRunId } of run.childWaits) {
    const child = history.runs.get(childRunId);
    const unwantedMs = Math.min(run.stop?.storedMs ?? Infinity, run.timeOutOf(call)?.storedMs ?? Infinity);
    const stoppedMs = (child?.stop ?? child?.settlement)?.storedMs ?? Infinity;
    ensure(child?.plant || stoppedMs <= unwantedMs + STOP_MS_MAX, run, `the child of call ${call} was not stopped`);
  }
}

/** Every child is admitted once, for a stored Wait. It is reported once, truly, and settles before its parent. */
export function children({ history }: World): void {
  for (const run of history.runs.values()) {
    const parent = history.runs.get(run.admission.lineage.at(-1) ?? "");
    ensure(run.all("runAdmitted").length === 1, run, "it was admitted twice");
    if (parent) {
      const asked = parent.childWaits.filter(({ childRunId }) => childRunId === run.runId);
      ensure(
        asked.length === 1 && asked[0].storedMs <= run.admission.storedMs,
        run,
        "its parent did not ask for it once",
      );
      const { scope, admission } = parent;
      const inherits = scope?.tenant === run.scope?.tenant && admission.priority === run.admission.priority;
      ensure(inherits, run, "it has another tenant or priority than its parent");
    }

    ensure(!hasRepeats(run.childWaits.map(({ call }) => call)), run, "one call started two children");
    for (const { seq, call, childRunId } of run.childWaits) {
      const [closing, again] = run.all("waitClosed").filter(({ wait }) => wait === seq);
      const child = history.runs.get(childRunId);
      if (!closing) continue;
      ensure(child && !again, run, `the child of call ${call} was reported twice, or never admitted`);
      if (child.plant) continue;
      const { settlement } = child;
      ensure(settlement && settlement.storedMs <= closing.storedMs, child, "it was reported before it had settled");
      const outcome = run.resultOf(call)?.outcome;
      const agrees = (outcome === "ok") === (settlement.terminalState === "completed");
      ensure(agrees, child, `it ended as ${settlement.terminalState}, and was reported as ${outcome}`);
    }
  }
}

export function childStops(world: World): void {
  for (const run of world.history.runs.values()) checkStopsPassDown(world, run);
}
