import { stringifyJson } from "../../../../core/json.js";
import type { ModelMessage, ModelRequest, ModelTool } from "../../../../core/model.js";
import { replayedArguments, replayedName } from "../stand-ins.js";
import type { Dialect } from "./dialect.js";
import { readState, type ChatState } from "./state.js";

export interface ChatTarget {
  dialect: Dialect;
  origin: string;
  sendReasoning: boolean;
}

type Assistant = Extract<ModelMessage, { role: "assistant" }>;

/** Gemini's own word for a call that it did not make. */
const NO_SIGNATURE = "skip_thought_signature_validator";

/** The same request always gives the same bytes, and they hold no optional field that was not set. */
export function encodeRequest(request: ModelRequest, target: ChatTarget): string {
  const { model, settings, tools } = request;
  const { dialect } = target;
  const body = stringifyJson({
    model,
    stream: true,
    stream_options: dialect.streamOptions ? { include_usage: true } : undefined,
    temperature: settings.temperature,
    top_p: settings.topP,
    [dialect.maxTokensField]: settings.maxOutputTokens,
    stop: settings.stop?.length ? settings.stop : undefined,
    [dialect.seedField]: settings.seed,
    reasoning_effort: settings.reasoningEffort,
    messages: messagesOf(request, target),
  });
  return tools.length === 0 ? body : `${body.slice(0, -1)},"tools":[${tools.map(toolJson).join(",")}]}`;
}

/** The schema goes in as the text that it is, so no number in it is rounded. */
function toolJson({ name, description, inputSchemaJson }: ModelTool): string {
  const head = `"name":${stringifyJson(name)},"description":${stringifyJson(description)}`;
  return `{"type":"function","function":{${head},"parameters":${inputSchemaJson}}}`;
}

function messagesOf({ model, system, messages }: ModelRequest, target: ChatTarget): object[] {
  const states = messages.map((message) =>
    message.role === "assistant" ? readState(target.origin, message.providerState) : undefined,
  );
  const dialect = withNeedsShown(target.dialect, states);
  // DeepSeek R1 must not be shown how it reasoned about earlier questions.
  const reasoningFrom = /deepseek.r1/i.test(model) ? messages.findLastIndex(({ role }) => role === "user") : 0;

  const sent: { role: string; [field: string]: unknown }[] = system ? [{ role: "system", content: system }] : [];
  for (const [index, message] of messages.entries()) {
    const { role, content } = message;
    if (role === "tool") {
      sent.push({ role, tool_call_id: dialect.callId(message.toolCallId), content });
    } else if (role === "user") {
      if (dialect.needsReplyAfterTool && sent.at(-1)?.role === "tool") sent.push({ role: "assistant", content: "…" });
      sent.push({ role, content });
    } else if (content || message.toolCalls.length > 0) {
      const state = states[index];
      const reasoning = target.sendReasoning && index >= reasoningFrom ? reasoningOf(message, state, dialect) : {};
      sent.push({ role, content: content || null, ...reasoning, tool_calls: callsOf(message, state, dialect) });
    }
  }
  return sent;
}

/** Behind a proxy the host name says nothing, but the server's own replies do. */
function withNeedsShown(dialect: Dialect, states: (ChatState | undefined)[]): Dialect {
  return {
    ...dialect,
    needsReasoning: dialect.needsReasoning ?? states.some((state) => state?.field === "reasoning_content"),
    needsSignature: dialect.needsSignature ?? states.some((state) => state?.signatures.some(Boolean)),
  };
}

/** Reasoning goes back in the field that it came in. */
function reasoningOf({ content, reasoning }: Assistant, state: ChatState | undefined, dialect: Dialect): object {
  const required = dialect.needsReasoning ? { reasoning_content: "" } : {};
  if (state?.details.length) return { ...required, reasoning_details: state.details };
  if (state?.field === "content") {
    const thinking = { type: "thinking", thinking: [{ type: "text", text: reasoning }] };
    return { content: content ? [thinking, { type: "text", text: content }] : [thinking] };
  }
  return state?.field ? { ...required, [state.field]: reasoning } : required;
}

function callsOf({ toolCalls }: Assistant, state: ChatState | undefined, dialect: Dialect): object[] | undefined {
  if (toolCalls.length === 0) return undefined;
  return toolCalls.map((call, position) => {
    const signature = state?.signatures[position] || (position === 0 && dialect.needsSignature ? NO_SIGNATURE : "");
    return {
      id: dialect.callId(call.id),
      type: "function",
      function: { name: replayedName(call.name), arguments: replayedArguments(call.arguments) },
      extra_content: signature ? { google: { thought_signature: signature } } : undefined,
    };
  });
}
