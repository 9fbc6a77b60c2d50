import { StopRequested, WaitClosed, type TerminalState } from "../../gen/runnel/v1/record.js";
import { textContent } from "../content.js";
import type { Draft } from "./draft.js";
import { resultOf } from "./owed.js";
import { lifecycleOf, type RunState } from "./state.js";
import { callOf } from "./tool-path.js";

const ms = (seconds: number): number => Math.ceil(seconds * 1000);

function deadlineOf(state: RunState): number {
  const { timeMs, deadlineSeconds } = state.admission;
  return deadlineSeconds > 0 && lifecycleOf(state) !== "waiting"
    ? timeMs + ms(deadlineSeconds) + state.waitedMs
    : Infinity;
}

function queueExpiryOf(state: RunState): number {
  if (lifecycleOf(state) !== "queued") return Infinity;
  return Math.max(state.queuedSinceMs, state.retryTimeMs) + ms(state.admission.limits.maxQueueSeconds);
}

function graceEndOf(state: RunState, stopTimeMs: number): number {
  const { finishGraceSeconds, stopGraceSeconds } = state.admission.limits;
  const finishing = state.calls.some(({ stage, interruptible }) => stage === "running" && !interruptible);
  return stopTimeMs + ms(finishing ? finishGraceSeconds : stopGraceSeconds);
}

/** When `passTime` next has something to write, the running time aside. */
export function dueTimeOf(state: RunState): number {
  if (state.settlement) return Infinity;
  if (state.stop) return graceEndOf(state, state.stop.timeMs);
  return state.waits.reduce(
    (due, wait) => Math.min(due, wait.untilTimeMs),
    Math.min(deadlineOf(state), queueExpiryOf(state)),
  );
}

export function overrunTimeOf(state: RunState): number {
  if (lifecycleOf(state) !== "running") return Infinity;
  return state.timeMs + ms(state.admission.limits.maxRunningSeconds) - state.runningMs;
}

/** Writes what has fallen due. Commands do this first, so that a late timer changes nothing. */
export function passTime(draft: Draft, liveAttempt = 0): void {
  const { stop, settlement, attempt, admission } = draft.state;
  if (settlement) return;
  if (stop) {
    if (draft.nowMs >= graceEndOf(draft.state, stop.timeMs)) {
      draft.add({ $case: "attemptEnded", value: { attempt, reason: "revoked" } });
    }
  } else if (closeDueWaits(draft)) {
    stopAs(
      draft,
      "abandoned",
      `A Wait was not answered within ${admission.limits.maxWaitSeconds} s (limits.maxWaitSeconds).`,
    );
  } else if (draft.nowMs >= deadlineOf(draft.state)) {
    stopAs(draft, "timed_out", `The deadline of ${admission.deadlineSeconds} s passed (deadlineSeconds).`);
  } else if (draft.nowMs >= queueExpiryOf(draft.state)) {
    stopAs(
      draft,
      "abandoned",
      `No executor took the Run within ${admission.limits.maxQueueSeconds} s (limits.maxQueueSeconds).`,
    );
  } else if (liveAttempt === attempt && draft.nowMs >= overrunTimeOf(draft.state)) {
    stopAs(draft, "timed_out", `The Run ran for ${admission.limits.maxRunningSeconds} s (limits.maxRunningSeconds).`);
  }
  draft.addOwed();
}

/** Tells whether any of them expired. */
function closeDueWaits(draft: Draft): boolean {
  const due = draft.state.waits.filter(({ untilTimeMs }) => untilTimeMs <= draft.nowMs);
  for (const { seq, kind, call } of due) {
    draft.add({
      $case: "waitClosed",
      value: WaitClosed.create({ wait: seq, outcome: kind === "time" ? "elapsed" : "expired" }),
    });
    if (kind === "time")
      draft.add(resultOf(draft.state, callOf(draft.state, call), "ok", textContent("The time has passed.")));
  }
  return due.some(({ kind }) => kind !== "time");
}

function stopAs(draft: Draft, terminalState: TerminalState, reason: string): void {
  draft.add({ $case: "stopRequested", value: StopRequested.create({ terminalState, reason }) });
}
