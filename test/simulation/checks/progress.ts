import type { History, RunHistory } from "../history.js";
import { EPOCH_MS } from "../machine/globals.js";
import type { World } from "../world.js";
import { ensure } from "./check.js";
import { continuesNewer, isLeftAlone } from "./corrupt-logs.js";

const isBusy = (run: RunHistory): boolean =>
  run.inFlight([...run.modelCalls, ...run.toolCalls, ...run.policyCalls]).length > 0;

/** Of each open Step's present try, unless it or a Step around it has timed out already. */
function stepTimeoutsOf(run: RunHistory): number[] {
  const open = new Map<number, { parent: number; timeMs: number }>();
  for (const fact of run.facts) {
    if (fact.type === "stepStarted") open.set(fact.step, { parent: fact.parent, timeMs: fact.timeoutTimeMs });
    else if (fact.type === "stepRetried") open.get(fact.step)!.timeMs = fact.timeoutTimeMs;
    else if (fact.type === "stepFinished") open.delete(fact.step);
    else if (fact.type === "stepTimedOut") {
      const within = new Set([fact.step]);
      for (const [step, { parent }] of open) if (within.has(parent)) within.add(step);
      for (const step of within) open.get(step)!.timeMs = 0;
    }
  }
  return [...open.values()].map(({ timeMs }) => timeMs || Infinity);
}

/** A child of its is still to be admitted, told to stop or reported. */
function owesChild(history: History, run: RunHistory): boolean {
  return run.openWaits.some(({ kind, call, childRunId }) => {
    if (kind !== "child") return false;
    const child = history.runs.get(childRunId);
    if (child?.plant) return !isBusy(child);
    return !child || child.settlement || (!child.stop && (run.stop || run.timeOutOf(call)));
  });
}

/** No earlier than the first of its limits that should end the wait. */
function dueTimeMs(run: RunHistory, nowMs: number): number {
  const { limits, admission, stop, holder } = run;
  if (stop) {
    if (!holder) return run.openWaits.length > 0 ? Infinity : 0;
    const finishing = run.inFlight(run.toolCalls).some(({ tool }) => !tool.interruptible);
    return stop.timeMs + 1000 * (finishing ? limits.finishGraceSeconds : limits.stopGraceSeconds);
  }
  const waitedMs = run
    .all("waitOpened")
    .reduce((sum, { seq, timeMs }) => sum + (run.closingOf(seq)?.timeMs ?? nowMs) - timeMs, 0);
  const waiting = run.isParked && run.openWaits.length > 0;
  return Math.min(
    ...run.openWaits.map(({ untilTimeMs }) => untilTimeMs || Infinity),
    ...stepTimeoutsOf(run),
    admission.deadlineSeconds > 0 && !waiting
      ? admission.timeMs + 1000 * admission.deadlineSeconds + waitedMs
      : Infinity,
    holder ? holder.timeMs + 1000 * limits.maxRunningSeconds : Infinity,
  );
}

function hasReasonToRest({ history, settings, loop }: World, run: RunHistory): boolean {
  const nowMs = EPOCH_MS + loop.nowMs;
  if (dueTimeMs(run, nowMs) < nowMs) return false;
  const unaborted = run
    .inFlight(run.toolCalls)
    .filter(({ tool, abortMs }) => tool.interruptible && abortMs === Infinity);
  if (unaborted.some(({ call }) => run.stop || run.timeOutOf(call)) || owesChild(history, run)) return false;
  if (run.holder) return isBusy(run);
  if ((run.isParked || run.stop) && run.openWaits.length > 0) return true;
  if (continuesNewer(history, run)) return true;
  if ((run.all("modelCallFinished").at(-1)?.retryTimeMs ?? 0) > nowMs) return true;
  if (history.ancestorsOf(run).some((earlier) => !earlier.settlement && (!earlier.plant || isBusy(earlier))))
    return true;
  const calling = [...history.runs.values()].filter((other) => other.inFlight(other.modelCalls).length > 0);
  if (!run.admission.workflow && calling.length >= (settings.modelConcurrency || Infinity)) return true;
  // A Run that has outlived several executors does not share one with another such.
  const places = settings.executors * (run.all("attemptEnded").length >= 3 ? 1 : settings.concurrency);
  return [...history.runs.values()].filter(isBusy).length >= places;
}

/**
 * Once the faults are over, a Run with no reason to rest moves within a Lease or so. Settling in the end is not
 * enough, since a limit of minutes or days would settle a forgotten Run too. Gives what to call at intervals.
 */
export function progress(world: World): () => void {
  const { history, loop, settings } = world;
  const patienceMs = 1.5 * settings.leaseMs + 4000;
  const restedMs = new Map<RunHistory, number>();
  return () => {
    for (const run of history.runs.values()) {
      if (run.settlement) continue;
      if (isLeftAlone(history, run) || hasReasonToRest(world, run)) restedMs.set(run, loop.nowMs);
      const stuckMs = loop.nowMs - Math.max(world.healedMs, run.facts.at(-1)!.storedMs, restedMs.get(run) ?? 0);
      ensure(
        stuckMs <= patienceMs,
        run,
        `it has been stuck after Record ${run.facts.length} for ${Math.round(stuckMs)} ms`,
      );
    }
  };
}
