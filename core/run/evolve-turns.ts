import type { MessagesDelivered, ModelCallFinished, ModelCallStarted } from "../../gen/runnel/v1/record.js";
import { must } from "./illegal.js";
import { endingOf } from "./owed.js";
import type { RunState } from "./state.js";

export const nextTurnOf = (state: RunState): number => state.turns + (state.turnOpen ? 0 : 1);

function mustBeBetweenCalls(state: RunState): void {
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
}

export function startModelCall(state: RunState, { turn, model }: ModelCallStarted): void {
  mustBeBetweenCalls(state);
  must(!state.answered, "the model has nothing new to answer");
  must(turn === nextTurnOf(state), `Turn ${nextTurnOf(state)} is next`);
  state.turns = turn;
  state.turnOpen = true;
  state.retryTimeMs = 0;
  state.modelCall = { seq: state.headSeq, model };
}

export function finishModelCall(state: RunState, reply: ModelCallFinished): void {
  must(state.modelCall !== undefined && reply.turn === state.turns, "that model call is not in flight");
  must(state.held === (reply.outcome !== "lost"), "only its own Attempt can know how a model call ended");
  must(reply.outcome === "ok" || reply.toolCalls.length === 0, "a model call that gave no reply asks for tools");
  state.modelCall = undefined;
  if (reply.outcome === "lost") return;
  if (reply.outcome === "cancelled") return must(state.stop !== undefined, "nothing stopped the Run");
  state.crashes = 0;
  if (reply.outcome === "ok") return takeReply(state, reply);
  must(reply.outcome === "failed" && reply.failure !== undefined, "its outcome is unknown");
  state.retries++;
  state.retryTimeMs = reply.retryTimeMs;
  if (reply.retryTimeMs === 0) state.failure = reply.failure;
}

function takeReply(state: RunState, { toolCalls, finishReason }: ModelCallFinished): void {
  state.turnOpen = false;
  state.retries = 0;
  // Nothing tells which calls of a cut reply are whole, so none of them may start.
  const stage = finishReason === "stop" ? "ready" : "closed";
  state.calls = toolCalls.map(({ call, name, effect }) => {
    must(call === ++state.callCount, `call ${call} is out of order`);
    return {
      call,
      seq: state.headSeq,
      name,
      effect,
      stage,
      approved: "",
      started: false,
      onCrash: "report",
      interruptible: true,
    };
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
  }
}
