import {
  ModelCallFinished,
  StepFinished,
  StopRequested,
  WaitClosed,
  WaitOpened,
  type Content,
  type RunSettled,
  type ToolOutcome,
} from "../../gen/runnel/v1/record.js";
import { textContent } from "../content.js";
import { noticeFor } from "./guards.js";
import type { Body, OpenCall, OpenWait, RunState } from "./state.js";

/** Something that a Run's state still needs. */
export type Effect =
  /** It needs only writing, by whoever appends next. */
  | { kind: "record"; body: Body }
  | { kind: "callModel" }
  | { kind: "checkOutput" }
  /** Some of a workflow's Steps may be able to start or end. */
  | { kind: "advanceSteps" }
  /** The call must go down the tool path: to a refusal, a Wait or, once it is due, its start. */
  | { kind: "routeCall"; call: OpenCall };

/** Recovery has no rules of its own: whoever takes a Run folds its log and does this. */
export function owed(state: RunState): Effect[] {
  const body = owedRecord(state);
  if (body) return [{ kind: "record", body }];
  if (state.settlement || state.modelCall || endingOf(state)) return [];
  const routes = state.calls.flatMap((call): Effect[] => (call.stage === "ready" ? [{ kind: "routeCall", call }] : []));
  if (state.admission.workflow) return [...routes, { kind: "advanceSteps" }];
  if (isOutputOwed(state)) return [{ kind: "checkOutput" }];
  return state.calls.length > 0 || state.retryTimeMs > 0 ? routes : [{ kind: "callModel" }];
}

/** An answer that a queued message is about to overtake is not worth checking. */
export function isOutputOwed({ admission, answered, turns, outputSeq, messages }: RunState): boolean {
  const last = messages.length === 0 || turns >= admission.limits.maxTurns;
  return admission.structured && answered && turns > 0 && outputSeq === 0 && last;
}

/**
 * Within a Turn, and within a program, reads overlap; any other call waits for all before it, and holds up all after
 * it. What a program leaves behind when it ends holds up the rest of its Turn.
 */
export function isDue(state: RunState, call: OpenCall): boolean {
  if (call.step !== 0) return true;
  for (const other of state.calls) {
    const ahead = other.parent === call.parent ? other.call < call.call : other.cancelled && call.parent === 0;
    if (ahead && (call.effect !== "read" || other.effect !== "read")) return false;
  }
  return true;
}

/** It began, and nobody will learn how it ended. */
export const isLost = (state: RunState, { stage }: OpenCall): boolean =>
  stage === "lost" || (stage === "running" && !state.held);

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
  if (state.turnOpen || state.calls.length > 0 || isOutputOwed(state)) return undefined;
  const spent = state.turns >= maxTurns;
  if (state.outputSeq > 0 && (spent || state.messages.length === 0)) {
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
  { call, name, parent }: OpenCall,
  outcome: ToolOutcome,
  result: Content,
  { digest = "", durationMs = 0 } = {},
): Body {
  const notice = state.admission.workflow || parent !== 0 ? "" : noticeFor(state.guards, { name, outcome, digest });
  return { $case: "toolCallFinished", value: { call, name, outcome, result, notice, digest, durationMs } };
}

/** A stop never hides that a call may have changed something. */
export function stoppedResultOf(state: RunState, call: OpenCall, durationMs = 0): Body {
  if (call.started && call.effect !== "read") {
    return resultOf(state, call, "unknown", textContent(UNKNOWN_OUTCOME), { durationMs });
  }
  const cancelledBy = call.parent === 0 ? "The Step timed out" : "Its program ended";
  const text = `${call.cancelled ? cancelledBy : "The Run was stopped"} before this call ${call.started ? "finished" : "ran"}.`;
  return resultOf(state, call, "cancelled", textContent(text), { durationMs });
}

export const waitExpiryOf = (state: RunState, nowMs: number): number =>
  nowMs + Math.ceil(state.admission.limits.maxWaitSeconds * 1000);

export function owedRecord(state: RunState): Body | undefined {
  if (state.settlement) return undefined;
  if (state.modelCall && !state.held) {
    const { model, compaction } = state.modelCall;
    const lost = ModelCallFinished.create({ turn: state.turns, model, compaction, outcome: "lost" });
    return { $case: "modelCallFinished", value: lost };
  }
  const ending = endingOf(state);
  if (ending) return closingRecord(state, ending);
  if (state.steps.some(({ failure }) => failure) || state.calls.some(({ cancelled }) => cancelled)) {
    const isCancelled = ({ call, step }: OpenWait): boolean =>
      state.calls.some((open) => open.call === call && open.cancelled) ||
      state.steps.some((open) => open.step === step && open.failure);
    const cancelling = cancellingRecord(
      state,
      state.waits.filter(isCancelled),
      state.calls.filter(({ cancelled }) => cancelled),
    );
    if (cancelling) return cancelling;
  }
  for (const call of state.calls) {
    if (call.stage === "closed") {
      const text = "Your reply was cut off by the token limit, so this call was not run. Ask again, more briefly.";
      return resultOf(state, call, "rejected", textContent(text));
    }
    if (!isLost(state, call)) continue;
    const text = call.stage === "lost" ? `${call.lossReason} ${UNKNOWN_OUTCOME}` : UNKNOWN_OUTCOME;
    if (call.onCrash !== "ask") return resultOf(state, call, "unknown", textContent(text));
    const wait = WaitOpened.create({ kind: "crash", call: call.call, untilTimeMs: waitExpiryOf(state, state.timeMs) });
    return { $case: "waitOpened", value: wait };
  }
  return undefined;
}

/** A call in flight ends by itself, and a child when it has been interrupted and has settled. */
function cancellingRecord(state: RunState, waits: readonly OpenWait[], calls: readonly OpenCall[]): Body | undefined {
  const wait = waits.find(({ kind }) => kind !== "child");
  if (wait) return { $case: "waitClosed", value: WaitClosed.create({ wait: wait.seq, outcome: "cancelled" }) };
  const idle = calls.find(({ stage }) => stage !== "waiting" && (stage !== "running" || !state.held));
  return idle && stoppedResultOf(state, idle);
}

function closingRecord(state: RunState, ending: RunSettled): Body | undefined {
  // The scheduler passes a stop down to the children, so there must be one for it to see.
  if (!state.stop && state.waits.some(({ kind }) => kind === "child")) {
    return { $case: "stopRequested", value: StopRequested.create(ending) };
  }
  const cancelling = cancellingRecord(state, state.waits, state.calls);
  if (cancelling || state.modelCall || state.calls.length > 0) return cancelling;
  const last = state.steps.at(-1);
  if (!last) return { $case: "runSettled", value: ending };
  const outcome = last.outcome === "ok" ? "completed" : "cancelled";
  return { $case: "stepFinished", value: StepFinished.create({ step: last.step, outcome }) };
}
