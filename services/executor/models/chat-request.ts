import { stringifyJson } from "../../../core/json.js";
import { labelOf } from "../../../core/media.js";
import type { ContentPart, ModelRequest, ModelTool } from "../../../core/model.js";
import type { Dialect } from "./chat-dialect.js";
import { argumentsOf, ERROR_PREFIX, nameOf, type AssistantMessage } from "./history.js";
import { dataUrlOf, fileNameOf, onlyTextOf, partsOf } from "./media.js";
import { readState } from "./state.js";
import type { Fields } from "./wire.js";

export interface ChatState {
  /** Where the reasoning came, and so where it goes back. Its text is the message's own `reasoning`. */
  reasoningField?: "reasoning" | "reasoning_content" | "content";
  /** OpenRouter's `reasoning_details`. */
  details?: Fields[];
  /** Each call's `extra_content`, which holds Gemini's signature. By position, as ids may be rewritten. */
  callExtras?: (Fields | null)[];
}

export interface ChatTarget {
  dialect: Dialect;
  origin: string;
  sendReasoning: boolean;
}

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
  const addUser = (parts: ContentPart[]): void => {
    if (!dialect.takesUserAfterTool && sent.at(-1)?.role === "tool") sent.push({ role: "assistant", content: "..." });
    sent.push({ role: "user", content: onlyTextOf(parts) ?? parts.map(contentOf) });
  };
  // A tool's message holds only text, so its media follow the Turn's last result in a user's message.
  const attached: ContentPart[] = [];
  for (const [index, message] of messages.entries()) {
    if (message.role === "tool") {
      const id = dialect.callId(message.toolCallId);
      const texts = partsOf(message).map((part) => {
        if (part.type === "text") return part.text;
        attached.push({ type: "text", text: `[The ${labelOf(part)} that the tool call ${id} returned:]` }, part);
        return `[The ${labelOf(part)} follows the results.]`;
      });
      sent.push({ role: "tool", tool_call_id: id, content: (message.isError ? ERROR_PREFIX : "") + texts.join("\n") });
      if (attached.length > 0 && messages[index + 1]?.role !== "tool") addUser(attached.splice(0));
    } else if (message.role === "user") {
      addUser(partsOf(message));
    } else if (message.content !== "" || message.toolCalls.length > 0) {
      // Servers refuse a message with neither, as a call that was interrupted while reasoning leaves.
      sent.push(assistantOf(message, target, target.sendReasoning && index >= reasoningFrom));
    }
  }
  return sent;
}

function assistantOf(message: AssistantMessage, { dialect, origin }: ChatTarget, withReasoning: boolean): Fields {
  const state = readState<ChatState>(origin, message.providerState);
  const calls = message.toolCalls.map((call, index) => ({
    id: dialect.callId(call.id),
    type: "function",
    function: { name: nameOf(call), arguments: argumentsOf(call) },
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

function contentOf(part: ContentPart): Fields {
  if (part.type === "text") return { type: "text", text: part.text };
  if (part.type === "image") return { type: "image_url", image_url: { url: dataUrlOf(part) } };
  return { type: "file", file: { filename: fileNameOf(part), file_data: dataUrlOf(part) } };
}

function reasoningOf({ content, reasoning }: AssistantMessage, { details, reasoningField }: ChatState): Fields {
  if (details) return { reasoning_details: details };
  if (reasoningField !== "content") return reasoningField ? { [reasoningField]: reasoning } : {};
  const thinking = { type: "thinking", thinking: [{ type: "text", text: reasoning }] };
  return { content: content ? [thinking, { type: "text", text: content }] : [thinking] };
}
