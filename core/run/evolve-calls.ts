import type { ToolCallFinished, ToolCallStarted, WaitClosed, WaitOpened } from "../../gen/runnel/v1/record.js";
import { guardsAfter } from "./guards.js";
import { must } from "./illegal.js";
import { endingOf, isDue } from "./owed.js";
import type { OpenCall, RunState } from "./state.js";

function openCall(state: RunState, number: number): OpenCall {
  const call = state.calls.find((open) => open.call === number);
  must(call !== undefined, `call ${number} is not open`);
  return call;
}

function change(state: RunState, call: OpenCall, changes: Partial<OpenCall>): void {
  state.calls = state.calls.map((open) => (open === call ? { ...call, ...changes } : open));
}

export function startToolCall(state: RunState, { call: number, onCrash, interruptible }: ToolCallStarted): void {
  const call = openCall(state, number);
  must(state.held, "no Attempt holds the Run");
  must(!endingOf(state), "the Run is ending");
  must(call.stage === "ready", `call ${number} is ${call.stage}`);
  must(isDue(state, call), `call ${number} is behind another`);
  must(call.effect !== "destructive" || call.approved !== "", `call ${number} is destructive and not approved`);
  change(state, call, { stage: "running", started: true, onCrash, interruptible });
}

export function finishToolCall(state: RunState, result: ToolCallFinished): void {
  const call = openCall(state, result.call);
  must(call.stage !== "waiting", `call ${result.call} has an open Wait`);
  if (result.outcome === "ok" || result.outcome === "error") {
    must(call.stage === "closed" || (call.stage === "running" && state.held), `call ${result.call} is not running`);
    state.crashes = 0;
  }
  state.calls = state.calls.filter((open) => open !== call);
  state.guards = guardsAfter(state.guards, result);
}

export function openWait(state: RunState, { kind, call: number, event, untilTimeMs, toolDigest }: WaitOpened): void {
  const call = openCall(state, number);
  must(!endingOf(state), "the Run is ending");
  const crashed = call.stage === "running" && !state.held;
  must(kind === "crash" ? crashed : call.stage === "ready" && state.held, `call ${number} is ${call.stage}`);
  change(state, call, { stage: "waiting" });
  state.waits = [...state.waits, { seq: state.headSeq, kind, call: number, event, untilTimeMs, toolDigest }];
}

export function closeWait(state: RunState, { wait: seq, outcome, digest, eventSeq }: WaitClosed): void {
  const wait = state.waits.find((open) => open.seq === seq);
  must(wait !== undefined, `no Wait is open at ${seq}`);
  const call = openCall(state, wait.call);
  if (outcome === "approved") {
    must(wait.kind === "approval" || wait.kind === "crash", `a Wait for a ${wait.kind} cannot be approved`);
    change(state, call, { stage: "ready", approved: wait.toolDigest || call.approved });
  } else change(state, call, { stage: "closed" });
  if (eventSeq !== 0) {
    must(
      state.events.some((kept) => kept.seq === eventSeq),
      `no event is kept at ${eventSeq}`,
    );
    state.events = state.events.filter((kept) => kept.seq !== eventSeq);
  }
  state.waits = state.waits.filter((open) => open !== wait);
  state.closedWaits = [...state.closedWaits, { seq, outcome, digest }];
  // The world has had time to change, so asking it the same thing again is no longer going round in circles.
  if (wait.kind !== "approval") state.guards = { ...state.guards, recent: [] };
  if (state.parked) state.queuedSinceMs = state.timeMs;
  state.parked = false;
}
