import { stringifyJson } from "../../../core/json.js";
import { MIB } from "../../../core/limits.js";
import type { ContentPart, ModelMessage, ModelRequest, ModelToolCall } from "../../../core/model.js";
import { callIdOf, nameOf, type AssistantMessage, type GivenMessage } from "./history.js";
import { blocksOf } from "./layout.js";
import { partsOf } from "./media.js";
import { thinkingOf } from "./messages-thinking.js";
import { flatToolOf } from "./tool-schema.js";
import { fieldsIn, jsonIn, textIn, type Fields } from "./wire.js";

export type CacheLife = "5m" | "1h" | "none";

interface Message {
  role: "user" | "assistant";
  content: Fields[];
}

const IMAGE_BYTES_MAX = 5 * MIB;
/** The protocol refuses an empty message, and a history that the user does not begin and end. */
const NOTHING_SAID = { type: "text", text: "(no message)" };

/** A signature may be bound to all that came before it. This much of that changes with a new Spec or a compaction. */
export const prefixOf = ({ system, tools, messages }: ModelRequest): string =>
  stringifyJson([system, tools.map((it) => [it.name, it.description, it.inputSchemaJson]), messages[0]?.content]);

export function messagesRequest(request: ModelRequest, origin: string, cache: CacheLife): string {
  const { temperature, topP, stop } = request.settings;
  const messages = messagesOf(request.messages, origin);
  const system: Fields[] = request.system.trim() === "" ? [] : [{ type: "text", text: request.system }];
  const tools = toolsOf(request);
  if (cache !== "none") {
    // The server looks back only 20 blocks from a breakpoint, so one also stands where the last request ended.
    const ends = [system.length > 0 ? system : tools, messages.at(-3)?.content, messages.at(-1)?.content];
    const cache_control = { type: "ephemeral", ttl: cache === "1h" ? cache : undefined };
    for (const blocks of ends) if (blocks?.length) blocks.push({ ...blocks.pop(), cache_control });
  }
  return stringifyJson({
    model: request.model,
    stream: true,
    temperature,
    top_p: topP,
    stop_sequences: stop?.length ? stop : undefined,
    ...thinkingOf(request, beganWithoutThinking(messages)),
    tools: tools.length > 0 ? tools : undefined,
    tool_choice: tools.length > request.tools.length ? { type: "none" } : undefined,
    system: system.length > 0 ? system : undefined,
    messages,
  });
}

/** Some servers refuse a history with calls unless the request declares tools. */
function toolsOf({ tools, messages }: ModelRequest): Fields[] {
  if (tools.length > 0) {
    return tools.map(flatToolOf).map(({ name, description, schema }) => ({ name, description, input_schema: schema }));
  }
  const called = messages.flatMap((message) => (message.role === "assistant" ? message.toolCalls.map(nameOf) : []));
  return [...new Set(called)].map((name) => ({ name, input_schema: { type: "object" } }));
}

function messagesOf(history: readonly ModelMessage[], origin: string): Message[] {
  const messages: Message[] = [{ role: "user", content: [] }];
  for (const message of history) {
    const role = message.role === "assistant" ? "assistant" : "user";
    const content = message.role === "assistant" ? saidIn(message, origin) : givenIn(message);
    const last = messages.at(-1);
    if (last?.role === role) last.content.push(...content);
    else if (content.length > 0 || role === "user") messages.push({ role, content });
  }
  if (messages.at(-1)?.role === "assistant") messages.push({ role: "user", content: [] });
  for (const { content } of messages) if (content.length === 0) content.push(NOTHING_SAID);
  return messages;
}

function givenIn(message: GivenMessage): Fields[] {
  const blocks = partsOf(message, IMAGE_BYTES_MAX).flatMap(blockOf);
  if (message.role === "user") return blocks;
  const content = blocks.length > 0 ? blocks : message.isError ? [NOTHING_SAID] : undefined;
  return [
    { type: "tool_result", tool_use_id: callIdOf(message.toolCallId), is_error: message.isError || undefined, content },
  ];
}

function blockOf(part: ContentPart): Fields[] {
  if (part.type === "text") return part.text.trim() === "" ? [] : [{ type: "text", text: part.text }];
  const source = { type: "base64", media_type: part.mediaType, data: part.data };
  return [
    part.type === "image" ? { type: "image", source } : { type: "document", source, title: part.name || undefined },
  ];
}

function saidIn(message: AssistantMessage, origin: string): Fields[] {
  return blocksOf(message, origin).map((block) => {
    if (block.kind === "text") return { type: "text", text: message.content.slice(block.from, block.to) };
    if (block.kind === "call") return useOf(message.toolCalls[block.index] as ModelToolCall);
    if (block.kind === "other" || block.to === undefined) return block.fields;
    return { ...block.fields, thinking: message.reasoning.slice(block.from, block.to) };
  });
}

function useOf(call: ModelToolCall): Fields {
  return { type: "tool_use", id: callIdOf(call.id), name: nameOf(call), input: fieldsIn(jsonIn(call.arguments)) };
}

function beganWithoutThinking(messages: Message[]): boolean {
  const asked = messages.findLastIndex(({ role, content }) => role === "user" && content[0]?.type !== "tool_result");
  const first = messages[asked + 1]?.content[0];
  return first !== undefined && !textIn(first.type).endsWith("thinking");
}
