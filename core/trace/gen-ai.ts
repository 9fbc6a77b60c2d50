import { clip, textOf } from "../content.js";
import { stringifyJson } from "../json.js";
import { argumentsOf, chatMessage, functionOf, replyMessage, type ChatMessage } from "./chat.js";
import { ACTION, definedIn, inputTokensOf, providerOf, type Facts, type RunFacts, type Span } from "./span.js";

export type SpanAttributes = Record<string, string | number | boolean | string[]>;
type Loose = Record<string, SpanAttributes[string] | undefined>;

/** Something that has ended, in OpenTelemetry's conventions for generative AI. Times are microseconds since the epoch. */
export interface TelemetrySpan {
  traceId: string;
  spanId: string;
  parentSpanId: string | undefined;
  /** Whether the parent is the caller's own span. */
  parentIsRemote: boolean;
  traceState: string;
  name: string;
  kind: "internal" | "client";
  startTimeUs: number;
  endTimeUs: number;
  attributes: SpanAttributes;
  events: { name: string; timeUs: number; attributes: SpanAttributes }[];
  error: string | undefined;
}

const OPERATIONS = { agent: "invoke_agent", workflow: "invoke_workflow", model: "chat", tool: "execute_tool" };
const FINISH_REASONS: Record<string, string> = { tool_calls: "tool_call", refusal: "content_filter" };
const STATUS_LENGTH_MAX = 1000;

/** The W3C's rule is to do without a context whose version or ids are invalid. */
function callerOf({ traceparent }: RunFacts) {
  const [version, traceId = "", spanId = "", flags = ""] = traceparent.split("-");
  const valid = version !== "ff" && /[^0]/.test(traceId) && /[^0]/.test(spanId);
  return valid ? { traceId, spanId, sampled: (parseInt(flags, 16) & 1) === 1 } : undefined;
}

/** A trace that the caller does not keep would have no parent to go under. */
export const isSampled = ({ run }: Span): boolean => callerOf(run)?.sampled ?? true;

const hexOf = (uuid: string): string => uuid.replaceAll("-", "");
const spanIdOf = (uuid: string): string => hexOf(uuid).slice(0, 16);

const prefixed = (prefix: string, facts: Facts): Loose =>
  Object.fromEntries(Object.entries(facts).map(([key, value]) => [prefix + key, value]));

function withParts({ role, content, reasoning_content, tool_calls = [], tool_call_id }: ChatMessage) {
  if (role === "tool") return { role, parts: [{ type: "tool_call_response", id: tool_call_id, response: content }] };
  const parts = [
    ...(reasoning_content ? [{ type: "reasoning", content: reasoning_content }] : []),
    ...(content ? [{ type: "text", content }] : []),
    ...tool_calls.map(({ id, function: call }) => ({
      type: "tool_call",
      id,
      name: call.name,
      arguments: argumentsOf(call.arguments),
    })),
  ];
  return { role, parts };
}

function modelAttributes({ name, run: { runId }, model, content = {} }: Span): Loose {
  const { usage, firstTokenMs, finishReason } = model ?? {};
  const { prompt, messages, reply } = content;
  const reason = finishReason && (FINISH_REASONS[finishReason] ?? finishReason);
  return {
    "gen_ai.provider.name": providerOf(name, model),
    "gen_ai.request.model": name,
    "gen_ai.response.finish_reasons": reason ? [reason] : undefined,
    "gen_ai.response.time_to_first_chunk": firstTokenMs === undefined ? undefined : firstTokenMs / 1000,
    "gen_ai.usage.input_tokens": usage && inputTokensOf(usage),
    "gen_ai.usage.output_tokens": usage?.output,
    "gen_ai.usage.cache_read.input_tokens": usage?.cacheRead,
    "gen_ai.usage.cache_write.input_tokens": usage?.cacheWrite,
    "gen_ai.usage.reasoning.output_tokens": usage?.reasoning,
    "gen_ai.system_instructions": prompt && stringifyJson([{ type: "text", content: prompt.system }]),
    "gen_ai.tool.definitions":
      prompt && stringifyJson(prompt.tools.map((tool) => ({ type: "function", ...functionOf(tool) }))),
    "gen_ai.input.messages": messages && stringifyJson(messages.map((entry) => withParts(chatMessage(runId, entry)))),
    "gen_ai.output.messages":
      reply && stringifyJson([{ ...withParts(replyMessage(runId, reply)), finish_reason: reason ?? "error" }]),
  };
}

function ownAttributes(span: Span): Loose {
  const { kind, name, run, facts, content: { input, output } = {} } = span;
  if (kind === "model") return modelAttributes(span);
  if (kind === "step") return { "runnel.step_output": output && textOf(output) };
  if (kind === "tool") {
    return {
      "gen_ai.tool.name": name,
      "gen_ai.tool.type": "function",
      "gen_ai.tool.call.id": facts.call_id,
      "gen_ai.tool.call.arguments": input && textOf(input),
      "gen_ai.tool.call.result": output && textOf(output),
    };
  }
  return {
    "gen_ai.agent.name": name,
    "gen_ai.agent.version": run.versionHash,
    "gen_ai.input.messages": input && stringifyJson([withParts({ role: "user", content: textOf(input) })]),
    "gen_ai.output.messages":
      output &&
      stringifyJson([{ ...withParts({ role: "assistant", content: textOf(output) }), finish_reason: "stop" }]),
  };
}

export function telemetrySpanOf(span: Span): TelemetrySpan {
  const { kind, name, run, parentId, error, content } = span;
  const caller = callerOf(run);
  const operation = kind === "step" ? undefined : OPERATIONS[kind];
  return {
    traceId: caller?.traceId ?? hexOf(span.rootId),
    spanId: spanIdOf(span.id),
    parentSpanId: parentId ? spanIdOf(parentId) : caller?.spanId,
    parentIsRemote: !parentId && caller !== undefined,
    traceState: caller ? run.tracestate : "",
    // Back ends group spans by name, so a Step's has no item number.
    name: operation ? `${operation} ${name}` : `step ${name.replace(/\[\d+\]/g, "[]")}`,
    kind: kind === "model" ? "client" : "internal",
    startTimeUs: span.startUs,
    endTimeUs: span.endUs ?? span.startUs,
    attributes: definedIn({
      "gen_ai.operation.name": operation,
      "gen_ai.conversation.id": run.threadId,
      "error.type": error,
      ...ownAttributes(span),
      ...prefixed("runnel.", { run_id: run.runId, tenant: run.tenant, principal: content?.principal, ...span.facts }),
      ...prefixed("runnel.label.", run.labels),
    }),
    events: span.events
      .filter((event) => event.name !== ACTION)
      .map(({ name, timeUs, facts, content }) => ({
        name: `runnel.${name}`,
        timeUs,
        attributes: definedIn({ ...facts, ...content }),
      })),
    error: error === undefined ? undefined : clip(content?.errorMessage || error, STATUS_LENGTH_MAX),
  };
}
