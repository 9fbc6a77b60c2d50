import {
  ModelCallFinished,
  WaitClosed,
  WaitOpened,
  type Content,
  type RunSettled,
  type ToolOutcome,
} from "../../gen/runnel/v1/record.js";
import { textContent } from "../content.js";
import { noticeFor } from "./guards.js";
import type { Body, OpenCall, RunState } from "./state.js";

/** Something that a Run's state still needs. */
export type Effect =
  /** It needs only writing, by whoever appends next. */
  | { kind: "record"; body: Body }
  | { kind: "callModel" }
  /** The call must go down the tool path: to a refusal, a Wait or, once it is due, its start. */
  | { kind: "routeCall"; call: OpenCall };

/** Recovery has no rules of its own: whoever takes a Run folds its log and does this. */
export function owed(state: RunState): Effect[] {
  const body = owedRecord(state);
  if (body) return [{ kind: "record", body }];
  if (state.settlement || state.modelCall || endingOf(state)) return [];
  if (state.calls.length === 0) return state.retryTimeMs > 0 ? [] : [{ kind: "callModel" }];
  return state.calls.filter(({ stage }) => stage === "ready").map((call) => ({ kind: "routeCall", call }));
}

/** Reads overlap with each other. Any other call waits for all before it, and holds up all after it. */
export function isDue(state: RunState, call: OpenCall): boolean {
  for (const earlier of state.calls) {
    if (earlier.call === call.call) break;
    if (call.effect !== "read" || earlier.effect !== "read") return false;
  }
  return true;
}

const failed = (code: string, message: string): RunSettled => ({
  terminalState: "failed",
  failure: { code, message },
  reason: "",
});

/** How the Run will settle, if that is decided. */
export function endingOf(state: RunState): RunSettled | undefined {
  const { maxTurns, maxCrashes } = state.admission.limits;
  if (state.stop)
    return { terminalState: state.stop.terminalState, failure: state.stop.failure, reason: state.stop.reason };
  if (state.failure) return failed(state.failure.code, state.failure.message);
  if (state.crashes >= maxCrashes) {
    return failed("TooManyCrashes", `${state.crashes} executors in a row were lost on this Run (limits.maxCrashes).`);
  }
  if (state.turnOpen || state.calls.length > 0) return undefined;
  const spent = state.turns >= maxTurns;
  if (state.answered && (spent || state.messages.length === 0)) {
    return { terminalState: "completed", failure: undefined, reason: "" };
  }
  return spent
    ? failed("LimitExceeded", `The model had not finished after ${maxTurns} Turns (limits.maxTurns).`)
    : undefined;
}

export const UNKNOWN_OUTCOME =
  "The call began, but its outcome is unknown: it may or may not have taken effect. Check before you repeat it.";

export function resultOf(
  state: RunState,
  { call, name }: OpenCall,
  outcome: ToolOutcome,
  result: Content,
  { digest = "", durationMs = 0 } = {},
): Body {
  const notice = noticeFor(state.guards, { name, outcome, digest });
  return { $case: "toolCallFinished", value: { call, name, outcome, result, notice, digest, durationMs } };
}

/** A stop never hides that a call may have changed something. */
export function stoppedResultOf(state: RunState, call: OpenCall, durationMs = 0): Body {
  if (call.started && call.effect !== "read") {
    return resultOf(state, call, "unknown", textContent(UNKNOWN_OUTCOME), { durationMs });
  }
  const text = `The Run was stopped before this call ${call.started ? "finished" : "ran"}.`;
  return resultOf(state, call, "cancelled", textContent(text), { durationMs });
}

export const waitExpiryOf = (state: RunState, nowMs: number): number =>
  nowMs + Math.ceil(state.admission.limits.maxWaitSeconds * 1000);

export function owedRecord(state: RunState): Body | undefined {
  if (state.settlement) return undefined;
  if (state.modelCall && !state.held) {
    const lost = ModelCallFinished.create({ turn: state.turns, model: state.modelCall.model, outcome: "lost" });
    return { $case: "modelCallFinished", value: lost };
  }
  const ending = endingOf(state);
  if (ending) return closingRecord(state, ending);
  for (const call of state.calls) {
    if (call.stage === "closed") {
      const text = "Your reply was cut off by the token limit, so this call was not run. Ask again, more briefly.";
      return resultOf(state, call, "rejected", textContent(text));
    }
    if (call.stage !== "running" || state.held) continue;
    if (call.onCrash !== "ask") return resultOf(state, call, "unknown", textContent(UNKNOWN_OUTCOME));
    const wait = WaitOpened.create({ kind: "crash", call: call.call, untilTimeMs: waitExpiryOf(state, state.timeMs) });
    return { $case: "waitOpened", value: wait };
  }
  return undefined;
}

function closingRecord(state: RunState, ending: RunSettled): Body | undefined {
  const [wait] = state.waits;
  if (wait) return { $case: "waitClosed", value: WaitClosed.create({ wait: wait.seq, outcome: "cancelled" }) };
  const idle = state.calls.find(({ stage }) => stage !== "running" || !state.held);
  if (idle) return stoppedResultOf(state, idle);
  return state.modelCall || state.calls.length > 0 ? undefined : { $case: "runSettled", value: ending };
}
