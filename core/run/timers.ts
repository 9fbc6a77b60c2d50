import { StopRequested, WaitClosed, type TerminalState } from "../../gen/runnel/v1/record.js";
import { textContent } from "../content.js";
import type { Draft } from "./draft.js";
import { resultOf } from "./owed.js";
import { lifecycleOf, type OpenStep, type RunState } from "./state.js";
import { callOf } from "./tool-path.js";

const CHILD_GRACE_MS = 24 * 60 * 60 * 1000;

const ms = (seconds: number): number => Math.ceil(seconds * 1000);

/** While a Run waits for children, the deadline that they were given stands in for its own. */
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
  // Children settle within their own grace periods. This is only for one that no process can read.
  if (!state.held) return stopTimeMs + ms(finishGraceSeconds) + CHILD_GRACE_MS;
  const finishing = state.calls.some(({ stage, interruptible }) => stage === "running" && !interruptible);
  return stopTimeMs + ms(finishing ? finishGraceSeconds : stopGraceSeconds);
}

/** When `passTime` next has something to write, the running time aside. */
export function dueTimeOf(state: RunState): number {
  if (state.settlement) return Infinity;
  if (state.stop) return graceEndOf(state, state.stop.timeMs);
  let dueMs = Math.min(deadlineOf(state), queueExpiryOf(state));
  for (const { untilTimeMs } of state.waits) dueMs = Math.min(dueMs, untilTimeMs || Infinity);
  for (const { timeoutTimeMs } of state.steps) dueMs = Math.min(dueMs, timeoutTimeMs || Infinity);
  return dueMs;
}

export function overrunTimeOf(state: RunState): number {
  if (lifecycleOf(state) !== "running") return Infinity;
  return state.timeMs + ms(state.admission.limits.maxRunningSeconds) - state.runningMs;
}

/** Writes what has fallen due. Commands do this first, so that a late timer changes nothing. */
export function passTime(draft: Draft, liveAttempt = 0): void {
  const { stop, settlement, attempt, admission } = draft.state;
  if (settlement) return;
  if (!stop) timeOutSteps(draft);
  if (stop) {
    if (draft.nowMs >= graceEndOf(draft.state, stop.timeMs)) forceOut(draft);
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

function forceOut(draft: Draft): void {
  const { held, attempt, waits } = draft.state;
  if (held) draft.add({ $case: "attemptEnded", value: { attempt, reason: "revoked" } });
  else
    for (const { seq } of waits)
      draft.add({ $case: "waitClosed", value: WaitClosed.create({ wait: seq, outcome: "cancelled" }) });
}

/** The earliest first, so that a late timer gives what a punctual one would have. */
function timeOutSteps(draft: Draft): void {
  const isDue = ({ timeoutTimeMs }: OpenStep): boolean => timeoutTimeMs > 0 && timeoutTimeMs <= draft.nowMs;
  if (!draft.state.steps.some(isDue)) return;
  for (const { step } of draft.state.steps.filter(isDue).sort((a, b) => a.timeoutTimeMs - b.timeoutTimeMs)) {
    if (draft.state.steps.some((open) => open.step === step && isDue(open)))
      draft.add({ $case: "stepTimedOut", value: { step } });
  }
  draft.addOwed();
}

/** Tells whether any of them expired. */
function closeDueWaits(draft: Draft): boolean {
  const due = draft.state.waits.filter(({ untilTimeMs }) => untilTimeMs > 0 && untilTimeMs <= draft.nowMs);
  for (const { seq, kind, call } of due) {
    draft.add({
      $case: "waitClosed",
      value: WaitClosed.create({ wait: seq, outcome: kind === "time" ? "elapsed" : "expired" }),
    });
    if (kind === "time" && call !== 0)
      draft.add(resultOf(draft.state, callOf(draft.state, call), "ok", textContent("The time has passed.")));
  }
  return due.some(({ kind }) => kind !== "time");
}

function stopAs(draft: Draft, terminalState: TerminalState, reason: string): void {
  draft.add({ $case: "stopRequested", value: StopRequested.create({ terminalState, reason }) });
}
