import type { Content, ToolDefinition } from "../../gen/runnel/v1/record.js";
import { textOf, valueOf } from "../content.js";
import { callId } from "../ids.js";
import { parseJson, type Json } from "../json.js";
import type { Entry } from "../transcript.js";
import { definedIn, type Reply } from "./span.js";

/** A message in OpenAI's form. Its calls have Runnel's ids, which their spans have too. */
export interface ChatMessage {
  role: "system" | "user" | "assistant" | "tool";
  content: string;
  reasoning_content?: string;
  tool_calls?: { id: string; type: "function"; function: { name: string; arguments: string } }[];
  tool_call_id?: string;
}

export function replyMessage(runId: string, { text, reasoning, toolCalls }: Reply): ChatMessage {
  const message: ChatMessage = { role: "assistant", content: text };
  if (reasoning) message.reasoning_content = reasoning;
  if (toolCalls.length > 0) {
    message.tool_calls = toolCalls.map(({ call, name, argumentsJson }) => ({
      id: callId(runId, call),
      type: "function",
      function: { name, arguments: argumentsJson },
    }));
  }
  return message;
}

export function chatMessage(runId: string, entry: Entry): ChatMessage {
  if (entry.role === "user") return { role: "user", content: textOf(entry.content) };
  if (entry.role === "assistant") return replyMessage(runId, { ...entry.reply, reasoning: "" });
  const { call, result, notice } = entry.result;
  const content = notice ? `${textOf(result)}\n\n${notice}` : textOf(result);
  return { role: "tool", content, tool_call_id: callId(runId, call) };
}

export const functionOf = ({ name, description, inputSchemaJson }: ToolDefinition): Record<string, Json> =>
  definedIn({ name, description, parameters: inputSchemaJson ? parseJson(inputSchemaJson) : undefined });

/** Writers and readers of JSON recurse, and one deep value must not cost the whole trace. */
const DEPTH_MAX = 100;

const isDeeper = (value: Json, depth: number): boolean =>
  typeof value === "object" &&
  value !== null &&
  (depth === 0 || Object.values(value).some((inner) => isDeeper(inner, depth - 1)));

/** Arguments that the model broke stay as its text, and so does JSON that is nested too deep. */
export function valueOrText(content: Content): Json {
  try {
    const value = valueOf(content);
    return isDeeper(value, DEPTH_MAX) ? content.json : value;
  } catch {
    return content.json;
  }
}

export const argumentsOf = (json: string): Json => valueOrText({ text: "", json: json || "{}" });
