import assert from "node:assert";
import type { Content, Failure, ModelCallFinished, ModelCallStarted } from "../../gen/runnel/v1/record.js";
import { clip, textOf } from "../content.js";
import { digestOf } from "../ids.js";
import { checkOutput } from "../output.js";
import type { JsonSchema } from "../spec/types.js";
import type { Draft } from "./draft.js";
import { nextTurnOf } from "./evolve-turns.js";
import { nextTryOf, type Setback } from "./model-retry.js";
import { resultOf, stoppedResultOf } from "./owed.js";
import { awaitSignIn, type SignIn } from "./sign-in.js";
import type { RunState } from "./state.js";
import { passTime } from "./timers.js";
import { callOf, routeCall, type RouteCall } from "./tool-path.js";

/** A model call's end as its executor saw it. The core numbers the calls and decides on a retry. */
export type ModelResult = Omit<ModelCallFinished, "turn" | "model" | "retryTimeMs" | "remedy" | "compaction">;

/** What the holder of a Lease can decide. */
export type Work =
  | { kind: "startAttempt"; attempt: number; executor: string }
  | { kind: "endAttempt"; reason: "parked" | "handed_back" | "throttled" }
  | { kind: "checkOutput"; schema: JsonSchema; reply: string }
  | { kind: "fail"; failure: Failure }
  | { kind: "deliverMessages" }
  | ({ kind: "startModelCall" } & Pick<ModelCallStarted, "model" | "prompt"> & Partial<Omit<ModelCallStarted, "turn">>)
  | { kind: "finishModelCall"; result: ModelResult; setback?: Setback }
  | { kind: "loseToolCall"; call: number; reason: string; unsent?: boolean }
  | ({ kind: "awaitSignIn" } & SignIn)
  | ({ kind: "routeCall" } & RouteCall)
  | {
      kind: "finishToolCall";
      call: number;
      argumentsJson: string;
      outcome: "ok" | "error" | "cancelled";
      result: Content;
      durationMs: number;
    };

export function decideWork(draft: Draft, work: Work): void {
  const { state } = draft;
  switch (work.kind) {
    case "startAttempt":
      draft.add({ $case: "attemptStarted", value: { attempt: work.attempt, executor: work.executor } });
      passTime(draft);
      break;
    case "endAttempt":
      draft.add({ $case: "attemptEnded", value: { attempt: state.attempt, reason: work.reason } });
      break;
    case "fail":
      draft.fail(work.failure);
      break;
    case "checkOutput": {
      const { json, problem } = checkOutput(work.schema, work.reply);
      if (problem) draft.add({ $case: "outputRejected", value: { problem: clip(problem, 800) } });
      else draft.add({ $case: "outputProduced", value: { output: { text: "", json } } });
      break;
    }
    case "deliverMessages":
      deliverMessages(draft);
      break;
    case "startModelCall": {
      const { model, prompt, memory = "", compaction } = work;
      deliverMessages(draft);
      draft.add({ $case: "modelCallStarted", value: { turn: nextTurnOf(state), model, prompt, memory, compaction } });
      break;
    }
    case "finishModelCall": {
      assert(state.modelCall, `Run ${state.runId} has no model call in flight`);
      const { model, compaction } = state.modelCall;
      const toolCalls = work.result.toolCalls.map((call, index) => ({ ...call, call: state.callCount + index + 1 }));
      const { retryTimeMs, remedy } = nextTryOf(state, draft.nowMs, work.result.failure, work.setback);
      const value = Object.assign({}, work.result, {
        turn: state.turns,
        model,
        retryTimeMs,
        remedy,
        compaction,
        toolCalls,
      });
      draft.add({ $case: "modelCallFinished", value });
      if (state.admission.budgeted && value.outcome === "ok" && value.cost === undefined) {
        const message = `The cost of a call to ${value.model} is unknown, for want of its usage or a price, so limits.maxCost cannot be kept.`;
        draft.fail({ code: "CostUnknown", message });
      }
      break;
    }
    case "loseToolCall":
      draft.add({
        $case: "toolCallLost",
        value: { call: work.call, reason: clip(work.reason, 500), unsent: work.unsent ?? false },
      });
      break;
    case "awaitSignIn":
      awaitSignIn(draft, work);
      break;
    case "routeCall":
      routeCall(draft, work);
      break;
    case "finishToolCall": {
      const { outcome, result, durationMs } = work;
      const call = callOf(state, work.call);
      if (outcome === "cancelled") draft.add(stoppedResultOf(state, call, durationMs));
      else {
        const digest = digestOf(call.name, work.argumentsJson, textOf(result));
        draft.add(resultOf(state, call, outcome, result, { digest, durationMs }));
      }
    }
  }
  draft.addOwed();
}

function deliverMessages(draft: Draft): void {
  const entries = deliverable(draft.state);
  if (entries.length > 0) draft.add({ $case: "messagesDelivered", value: { entries } });
}

/** Steers go with any model call. Follow-ups wait until the model has finished with everything else. */
export function deliverable({ messages, answered, turns }: RunState): number[] {
  const steers = messages.filter(({ queue }) => queue === "steer");
  const all = answered && (turns === 0 || steers.length === 0);
  return (all ? messages : steers).map(({ seq }) => seq);
}
