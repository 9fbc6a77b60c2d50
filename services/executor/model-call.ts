import { z } from "zod";
import { describeIssues, messageOf } from "../../core/check.js";
import { clip, oversize } from "../../core/content.js";
import { isCost } from "../../core/cost.js";
import { CALLS_PER_TURN_MAX, CONTENT_BYTES_MAX } from "../../core/limits.js";
import {
  ModelError,
  type ModelDelta,
  type ModelErrorKind,
  type ModelRequest,
  type TokenUsage,
} from "../../core/model.js";
import type { RunState } from "../../core/run/state.js";
import type { ModelResult, Work } from "../../core/run/work.js";
import type { Effect } from "../../gen/runnel/v1/record.js";
import type { Compactor } from "./compactor.js";
import { CallContext, type Flight } from "./flight.js";
import type { LiveReply } from "./live-reply.js";
import type { RoutedCall } from "./models/http.js";
import { costOfCall } from "./pricing.js";
import { modelFor, type Runtime } from "./runtime.js";

const tokens = z.int().min(0).default(0);
const usageSchema = z.object({
  input: tokens,
  cacheRead: tokens,
  cacheWrite: tokens,
  cacheWrite1h: z.int().min(0).optional(),
  output: tokens,
  reasoning: tokens,
});
const costSchema = z.string().max(40).refine(isCost, "must be a decimal such as 0.15");

/** A `ModelClient` is outside code, so its reply is checked like any other input. */
const replySchema = z.object({
  text: z.string(),
  reasoning: z.string().default(""),
  providerState: z.string().default(""),
  toolCalls: z
    .array(z.object({ id: z.string().default(""), name: z.string(), arguments: z.string() }))
    .max(CALLS_PER_TURN_MAX, `a Turn can have at most ${CALLS_PER_TURN_MAX} calls`)
    .default([]),
  finishReason: z.enum(["stop", "length", "refusal"]).default("stop"),
  rawFinishReason: z.string().default(""),
  usage: usageSchema.nullish(),
  cost: costSchema.optional(),
});

const FAILURE_CODES: Record<ModelErrorKind, string> = {
  rate_limited: "ModelRateLimited",
  unavailable: "ModelUnavailable",
  bad_stream: "ModelStreamBroken",
  idle: "ModelIdle",
  quota: "ModelQuotaExhausted",
  unauthorized: "ModelUnauthorized",
  context_overflow: "ContextOverflow",
  bad_request: "ModelRejectedRequest",
};

const NOTHING: ModelResult = {
  cost: undefined,
  finishReason: undefined,
  firstTokenMs: undefined,
  outcome: "failed",
  usage: undefined,
  text: "",
  reasoning: "",
  toolCalls: [],
  rawFinishReason: "",
  provider: "",
  providerState: "",
  failure: undefined,
  durationMs: 0,
  restated: false,
};

export interface ModelCallOptions {
  runtime: Runtime;
  state: RunState;
  request: ModelRequest;
  flight: Flight;
  live: LiveReply;
  planner: { effectOf(tool: string): Effect; readonly compactor: Compactor | undefined };
}

type Finish = Extract<Work, { kind: "finishModelCall" }>;

/** Makes one model call. Never fails, and does not wait for a client that ignores its signal. */
export function callModel(options: ModelCallOptions): Promise<Work> {
  const { runtime, state, request, flight, live } = options;
  const client = modelFor(runtime, request.model);
  return new Promise((resolve) => {
    let open = true;
    let firstTokenMs: number | undefined;
    const end = ({ result, setback }: Omit<Finish, "kind">): void => {
      if (!open) return;
      open = false;
      clearTimeout(idle);
      const { compactor } = options.planner;
      if (setback && compactor) {
        setback.compactable = compactor.isPossible;
        // The next try goes without the summary.
        if (state.modelCall?.compaction && result.failure?.code === FAILURE_CODES.bad_request)
          setback.retryable ||= compactor.isOptional;
      }
      const provider = clip(String(client?.provider ?? ""), 64);
      const usage: TokenUsage | undefined = result.usage;
      const cost = costOfCall(runtime, request.model, { provider, usage, cost: result.cost });
      // Records have no such count, and this process's copy of one must be what any other reads.
      delete usage?.cacheWrite1h;
      resolve({
        kind: "finishModelCall",
        result: { ...result, provider, cost, firstTokenMs, durationMs: flight.elapsedMs },
        setback,
      });
    };
    const giveUp = (error: Error): void => {
      end(failureOf(error));
      flight.abort();
    };

    const { modelIdleSeconds } = state.admission.limits;
    const idle = setTimeout(
      () =>
        giveUp(new ModelError("idle", `The model sent nothing for ${modelIdleSeconds} s (limits.modelIdleSeconds).`)),
      modelIdleSeconds * 1000,
    );
    flight.onAbort(() => end({ result: { ...NOTHING, ...live.soFar, outcome: "cancelled" } }));

    const call: RoutedCall = Object.assign(new CallContext(state, flight), {
      http: runtime.http,
      onDelta(delta: ModelDelta) {
        if (!open) return;
        firstTokenMs ??= flight.elapsedMs;
        idle.refresh();
        live.add(delta);
        if (live.length > CONTENT_BYTES_MAX / 3) giveUp(new Error("The reply is too long to keep."));
      },
    });
    void (async () => {
      try {
        if (!client) throw new Error(`This executor does not serve the model ${request.model}.`);
        end({ result: resultOf(await client.call(request, call), options) });
      } catch (error) {
        end(failureOf(error));
      }
    })();
  });
}

function resultOf(given: unknown, { state, live, planner }: ModelCallOptions): ModelResult {
  const { data: reply, error } = replySchema.safeParse(given);
  if (error) throw new Error(`The reply cannot be used: ${describeIssues(error.issues)}.`);
  const tooLarge = oversize(
    "The reply",
    reply.text,
    reply.reasoning,
    reply.providerState,
    ...reply.toolCalls.map((call) => call.arguments),
  );
  if (tooLarge) throw tooLarge;
  if (state.modelCall?.compaction) {
    const spent = { usage: reply.usage ?? undefined, cost: reply.cost };
    if (reply.finishReason === "refusal") throw new ModelError("bad_request", "The model refused to summarise.", spent);
    // It lacks the latest of what it would stand for. The next try is given less, and asked for less.
    if (reply.finishReason === "length")
      throw new ModelError("context_overflow", "The summary was cut off by the model's token limit.", spent);
    if (!reply.text.trim()) throw new ModelError("bad_stream", "The model wrote no summary.", spent);
    reply.toolCalls = [];
  }
  const said = { text: reply.text.toWellFormed(), reasoning: reply.reasoning.toWellFormed() };
  return {
    ...NOTHING,
    ...said,
    outcome: "ok",
    usage: reply.usage ?? undefined,
    cost: reply.cost,
    providerState: reply.providerState.toWellFormed(),
    finishReason: reply.finishReason,
    rawFinishReason: clip(reply.rawFinishReason, 128),
    restated: live.contradicts(said),
    toolCalls: reply.toolCalls.map((call) => ({
      call: 0,
      name: clip(call.name, 128),
      argumentsJson: call.arguments.toWellFormed(),
      providerId: clip(call.id, 4096),
      effect: planner.effectOf(call.name),
    })),
  };
}

function failureOf(error: unknown): Omit<Finish, "kind"> {
  const message = clip(messageOf(error), 1000);
  const setback = { retryable: false, afterMs: 0, jitter: Math.random(), compactable: false };
  if (!(error instanceof ModelError))
    return { result: { ...NOTHING, failure: { code: "ModelFailed", message } }, setback };
  const afterMs = Number.isFinite(error.retryAfterMs) ? Number(error.retryAfterMs) : 0;
  return {
    result: {
      ...NOTHING,
      usage: usageSchema.safeParse(error.usage).data,
      cost: costSchema.safeParse(error.cost).data,
      failure: { code: FAILURE_CODES[error.kind], message },
    },
    setback: { ...setback, retryable: error.retryable, afterMs },
  };
}
