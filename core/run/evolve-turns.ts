import type {
  MessagesDelivered,
  ModelCallFinished,
  ModelCallStarted,
  OutputRejected,
} from "../../gen/runnel/v1/record.js";
import { isCost, spend } from "../cost.js";
import { must } from "./illegal.js";
import { isRateLimit, mayPass } from "./model-retry.js";
import { endingOf, isOutputOwed } from "./owed.js";
import { newCall, type RunState } from "./state.js";

export const nextTurnOf = (state: RunState): number => state.turns + (state.turnOpen ? 0 : 1);

function mustBeBetweenCalls(state: RunState): void {
  must(!state.admission.workflow, "the Run is a workflow");
  must(state.held, "no Attempt holds the Run");
  must(!state.modelCall && state.calls.length === 0, "a call has no result");
  must(!endingOf(state), "the Run is ending");
}

export function deliverMessages(state: RunState, { entries }: MessagesDelivered): void {
  mustBeBetweenCalls(state);
  const left = state.messages.filter(({ seq }) => !entries.includes(seq));
  must(entries.length > 0 && left.length + entries.length === state.messages.length, "a message is not queued");
  state.messages = left;
  state.answered = false;
  state.outputSeq = 0;
}

export function startModelCall(state: RunState, { turn, model, compaction }: ModelCallStarted): void {
  mustBeBetweenCalls(state);
  must(!state.answered, "the model has nothing new to answer");
  must(turn === nextTurnOf(state), "Turn % is next", nextTurnOf(state));
  state.turns = turn;
  state.turnOpen = true;
  state.retryTimeMs = 0;
  state.modelCall = { seq: state.headSeq, model, compaction };
}

export function finishModelCall(state: RunState, reply: ModelCallFinished): void {
  must(state.modelCall !== undefined && reply.turn === state.turns, "that model call is not in flight");
  must(state.held === (reply.outcome !== "lost"), "only its own Attempt can know how a model call ended");
  must(reply.outcome === "ok" || reply.toolCalls.length === 0, "a model call that gave no reply asks for tools");
  must(!reply.compaction === !state.modelCall.compaction, "it is not the kind of call that started");
  must(!reply.compaction || reply.toolCalls.length === 0, "a summary asks for tools");
  must(reply.cost === undefined || isCost(reply.cost), "its cost is not a decimal");
  state.modelCall = undefined;
  state.spent = spend(state.spent, reply);
  if (reply.outcome === "lost") return;
  if (reply.outcome === "cancelled") return must(state.stop !== undefined, "nothing stopped the Run");
  state.crashes = 0;
  if (reply.outcome !== "ok") return takeFailure(state, reply);
  state.retries = state.rateLimitRetries = 0;
  state.mayPass = state.overflowed = false;
  if (!reply.compaction) takeReply(state, reply);
}

function takeFailure(state: RunState, { outcome, failure, retryTimeMs, remedy }: ModelCallFinished): void {
  must(outcome === "failed" && failure !== undefined, "its outcome is unknown");
  state.overflowed = remedy === "compaction";
  if (remedy === "compaction") state.overflows++;
  else if (remedy === "fallback") {
    must(++state.modelIndex < state.admission.needs.models.length, "there is no model to fall back on");
    state.mayPass ||= mayPass(failure);
  } else {
    if (isRateLimit(failure)) state.rateLimitRetries++;
    else state.retries++;
    state.modelIndex = 0;
    state.mayPass = false;
    state.retryTimeMs = retryTimeMs;
    if (retryTimeMs === 0) state.failure = failure;
  }
}

function takeReply(state: RunState, { toolCalls, finishReason }: ModelCallFinished): void {
  state.turnOpen = false;
  state.modelIndex = state.overflows = 0;
  // Nothing tells which calls of a cut reply are whole, so none of them may start.
  const stage = finishReason === "stop" ? "ready" : "closed";
  state.calls = toolCalls.map((call) => {
    must(call.call === ++state.callCount, "call % is out of order", call.call);
    return { ...newCall(state, call), stage };
  });
  if (finishReason === "refusal") {
    state.failure = {
      code: "ModelRefused",
      message: "The model refused to answer, or its provider filtered the reply.",
    };
  } else if (toolCalls.length === 0 && finishReason === "length") {
    const message = "The reply was cut off by the model's token limit. Raise `maxOutputTokens` or ask for less.";
    state.failure = { code: "OutputTruncated", message };
  } else {
    must(finishReason === "stop" || finishReason === "length", "its finish reason is unknown");
    state.answered = toolCalls.length === 0;
    if (state.answered && !state.admission.structured) state.outputSeq = state.headSeq;
  }
}

export function produceOutput(state: RunState): void {
  const stepsDone = state.stepCount > 0 && state.steps.length === 0 && !endingOf(state);
  must(state.admission.workflow ? stepsDone : isOutputOwed(state), "no output is due");
  state.outputSeq = state.headSeq;
}

export function rejectOutput(state: RunState, { problem }: OutputRejected): void {
  must(isOutputOwed(state), "no output is due");
  state.answered = false;
  const { maxOutputRepairs } = state.admission.limits;
  if (state.repairs++ < maxOutputRepairs) return;
  const message = `The answer did not fit outputSchema after ${maxOutputRepairs} repairs (limits.maxOutputRepairs): ${problem}`;
  state.failure = { code: "OutputInvalid", message };
}
