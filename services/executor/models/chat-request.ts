import { stringifyJson } from "../../../core/json.js";
import type { ModelMessage, ModelRequest, ModelTool, ModelToolCall } from "../../../core/model.js";
import type { Dialect } from "./chat-dialect.js";
import { readState, type ChatState } from "./chat-state.js";
import { isFields, jsonIn, type Fields } from "./wire.js";

export interface ChatTarget {
  dialect: Dialect;
  origin: string;
  sendReasoning: boolean;
}

type AssistantMessage = Extract<ModelMessage, { role: "assistant" }>;

const UNSIGNED = { google: { thought_signature: "skip_thought_signature_validator" } };
/** The one family that must not be shown its reasoning from before the user last spoke. */
const FORGETS_REASONING = /deepseek-r1/i;

/** The body of a Chat Completions request. The same arguments always give the same bytes. */
export function chatRequest(request: ModelRequest, target: ChatTarget): string {
  const { dialect } = target;
  const { temperature, topP, maxOutputTokens, stop, seed, reasoningEffort } = request.settings;
  const body = stringifyJson({
    model: request.model,
    stream: true,
    stream_options: dialect.asksForUsage ? { include_usage: true } : undefined,
    temperature,
    top_p: topP,
    [dialect.maxTokensField]: maxOutputTokens,
    stop: stop?.length ? stop : undefined,
    [dialect.seedField]: seed,
    reasoning_effort: reasoningEffort,
    messages: messagesOf(request, target),
  });
  return request.tools.length === 0 ? body : `${body.slice(0, -1)},"tools":[${request.tools.map(toolOf).join(",")}]}`;
}

/** The schema goes in as the text that it is, so that no number in it is rounded. */
function toolOf({ name, description, inputSchemaJson }: ModelTool): string {
  const head = JSON.stringify({ name, description }).slice(0, -1);
  return `{"type":"function","function":${head},"parameters":${inputSchemaJson}}}`;
}

function messagesOf({ system, messages, model }: ModelRequest, target: ChatTarget): Fields[] {
  const { dialect } = target;
  const reasoningFrom = FORGETS_REASONING.test(model) ? messages.findLastIndex(({ role }) => role === "user") : 0;
  const sent: Fields[] = system ? [{ role: "system", content: system }] : [];
  for (const [index, message] of messages.entries()) {
    if (message.role === "tool") {
      // The protocol has no flag for a failure, so the words must show it.
      const content = message.isError ? `Error: ${message.content}` : message.content;
      sent.push({ role: "tool", tool_call_id: dialect.callId(message.toolCallId), content });
    } else if (message.role === "user") {
      if (!dialect.takesUserAfterTool && sent.at(-1)?.role === "tool") sent.push({ role: "assistant", content: "..." });
      sent.push({ role: "user", content: message.content });
    } else if (message.content !== "" || message.toolCalls.length > 0) {
      // Servers refuse a message with neither, as a call that was interrupted while reasoning leaves.
      sent.push(assistantOf(message, target, target.sendReasoning && index >= reasoningFrom));
    }
  }
  return sent;
}

function assistantOf(message: AssistantMessage, { dialect, origin }: ChatTarget, withReasoning: boolean): Fields {
  const state = readState(origin, message.providerState);
  const calls = message.toolCalls.map((call, index) => ({
    id: dialect.callId(call.id),
    type: "function",
    function: functionOf(call),
    extra_content:
      state?.callExtras?.[index] ?? (dialect.needsSignature && !state && index === 0 ? UNSIGNED : undefined),
  }));
  return {
    role: "assistant",
    content: message.content || null,
    ...(withReasoning && dialect.needsReasoning && { reasoning_content: "" }),
    ...(withReasoning && state && reasoningOf(message, state)),
    tool_calls: calls.length > 0 ? calls : undefined,
  };
}

/** A server may refuse every later request over a name or arguments that its own model wrote. */
function functionOf(call: ModelToolCall): Fields {
  return {
    name: call.name.replace(/[^\w-]/g, "_").slice(0, 64) || "unnamed",
    arguments: isFields(jsonIn(call.arguments)) ? call.arguments : "{}",
  };
}

function reasoningOf({ content, reasoning }: AssistantMessage, { details, reasoningField }: ChatState): Fields {
  if (details) return { reasoning_details: details };
  if (reasoningField !== "content") return reasoningField ? { [reasoningField]: reasoning } : {};
  const thinking = { type: "thinking", thinking: [{ type: "text", text: reasoning }] };
  return { content: content ? [thinking, { type: "text", text: content }] : [thinking] };
}
