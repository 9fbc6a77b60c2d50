import type {
  ToolCallFinished,
  ToolCallLost,
  ToolCallStarted,
  WaitClosed,
  WaitOpened,
} from "../../gen/runnel/v1/record.js";
import { addSpending, isCost } from "../cost.js";
import { RUN_CODE } from "../program.js";
import { cancelCallsOf } from "./evolve-programs.js";
import { changeStep, isBusy, openStep } from "./evolve-steps.js";
import { guardsAfter } from "./guards.js";
import { must } from "./illegal.js";
import { endingOf, isDue, isLost } from "./owed.js";
import { needsOutside, type OpenCall, type RunState } from "./state.js";

function openCall(state: RunState, number: number): OpenCall {
  const call = state.calls.find((open) => open.call === number);
  must(call !== undefined, "call % is not open", number);
  return call;
}

function change(state: RunState, call: OpenCall, changes: Partial<OpenCall>): void {
  state.calls = state.calls.map((open) => (open === call ? { ...call, ...changes } : open));
}

export function startToolCall(state: RunState, { call: number, onCrash, interruptible }: ToolCallStarted): void {
  const call = openCall(state, number);
  must(state.held, "no Attempt holds the Run");
  must(!endingOf(state), "the Run is ending");
  must(call.stage === "ready", "call % is %", number, call.stage);
  must(!call.cancelled, "call % has been cancelled", number);
  must(isDue(state, call), "call % is behind another", number);
  must(call.effect !== "destructive" || call.approved !== "", "call % is destructive and not approved", number);
  change(state, call, { stage: "running", started: true, ran: true, starts: call.starts + 1, onCrash, interruptible });
}

export function loseToolCall(state: RunState, { call: number, reason, unsent }: ToolCallLost): void {
  const call = openCall(state, number);
  must(call.stage === "running" && state.held, "call % is not running", number);
  if (unsent) {
    const starts = call.starts - 1;
    return change(state, call, { stage: "ready", starts, started: starts > 0, ran: starts > 0 });
  }
  const losses = call.losses + 1;
  const again = call.onCrash === "retry" && losses < state.admission.limits.maxCrashes;
  change(state, call, { stage: again ? "ready" : "lost", losses, lossReason: reason });
}

export function finishToolCall(state: RunState, result: ToolCallFinished): void {
  const call = openCall(state, result.call);
  must(call.stage !== "waiting", "call % has an open Wait", result.call);
  if (result.outcome === "ok" || result.outcome === "error") {
    must(call.stage === "closed" || (call.stage === "running" && state.held), "call % is not running", result.call);
    state.crashes = 0;
  }
  if (result.outcome === "ok" && call.effect !== "read" && call.ran) state.unrepeatable = true;
  if (result.outcome === "unknown" && call.effect !== "read") state.inDoubt = state.unrepeatable = true;
  state.calls = state.calls.filter((open) => open !== call);
  if (call.name === RUN_CODE) cancelCallsOf(state, call.call);
  if (call.step !== 0) changeStep(state, openStep(state, call.step), { call: 0, outcome: result.outcome });
  else if (call.parent === 0) state.guards = guardsAfter(state.guards, result);
  // A time-out can end a call that had no Wait yet, such as a child waiting its turn.
  unpark(state);
}

function unpark(state: RunState): void {
  if (state.parked) state.queuedSinceMs = state.timeMs;
  state.parked = false;
}

export function openWait(state: RunState, opened: WaitOpened): void {
  const { kind, call: number, step, event, untilTimeMs, toolDigest, childRunId } = opened;
  must(!endingOf(state), "the Run is ending");
  must((kind === "child") === (childRunId !== "" && opened.child !== undefined), "only a Wait for a child names one");
  if (kind === "sign_in") must(number === 0 && step === 0 && state.held, "a sign-in belongs to an Attempt alone");
  else if (step !== 0) {
    must(kind === "time" && number === 0 && !isBusy(openStep(state, step)), "Step % cannot back off", step);
    changeStep(state, openStep(state, step), { backingOff: true });
  } else {
    const call = openCall(state, number);
    const crashed = isLost(state, call);
    must(kind === "crash" ? crashed : call.stage === "ready" && state.held, "call % is %", number, call.stage);
    change(state, call, { stage: "waiting", started: call.started || kind === "child" });
  }
  if (kind === "child") state.childCount++;
  const { headSeq: seq, waitedMs } = state;
  state.waits = [
    ...state.waits,
    { seq, kind, call: number, event, untilTimeMs, toolDigest, step, childRunId, waitedMs },
  ];
}

export function closeWait(state: RunState, closed: WaitClosed): void {
  const { wait: seq, outcome, digest, eventSeq, spending } = closed;
  const wait = state.waits.find((open) => open.seq === seq);
  must(wait !== undefined, "no Wait is open at %", seq);
  if (outcome === "approved") {
    must(wait.kind === "approval" || wait.kind === "crash", "a Wait for a % cannot be approved", wait.kind);
    const call = openCall(state, wait.call);
    change(state, call, { stage: "ready", approved: wait.toolDigest || call.approved });
  } else if (wait.step !== 0) changeStep(state, openStep(state, wait.step), { backingOff: false });
  else if (wait.kind !== "sign_in") change(state, openCall(state, wait.call), { stage: "closed" });

  if (eventSeq !== 0) {
    must(
      state.events.some((kept) => kept.seq === eventSeq),
      "no event is kept at %",
      eventSeq,
    );
    state.events = state.events.filter((kept) => kept.seq !== eventSeq);
  }
  if (closed.unrepeatable) {
    state.unrepeatable = true;
    const { step } = openCall(state, wait.call);
    if (step !== 0) changeStep(state, openStep(state, step), { unrepeatable: true });
  }
  if (spending) {
    must(isCost(spending.knownCost), "its cost is not a decimal");
    state.spentBelow = addSpending(state.spentBelow, spending);
  }
  // Children that wait side by side must not each be counted.
  state.waitedMs = Math.max(state.waitedMs, wait.waitedMs + closed.waitedMs);
  state.waits = state.waits.filter((open) => open !== wait);
  // Only a decision can be repeated or contradicted, and a workflow has children by the thousand.
  if (needsOutside(wait.kind)) {
    const declined = wait.kind === "sign_in" && outcome === "denied" && { declined: wait.event };
    state.closedWaits = [...state.closedWaits, { seq, outcome, digest, ...declined }];
  }
  // The world has had time to change, so asking it the same thing again is no longer going round in circles.
  if (wait.kind !== "approval") state.guards = { ...state.guards, recent: [] };
  unpark(state);
}
