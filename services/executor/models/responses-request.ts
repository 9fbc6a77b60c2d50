import { stringifyJson } from "../../../core/json.js";
import type { ContentPart, ModelRequest, ModelToolCall } from "../../../core/model.js";
import { argumentsOf, callIdOf, ERROR_PREFIX, nameOf, type AssistantMessage, type GivenMessage } from "./history.js";
import { blocksOf } from "./layout.js";
import { dataUrlOf, fileNameOf, onlyTextOf, partsOf } from "./media.js";
import { flatToolOf } from "./tool-schema.js";
import type { Fields } from "./wire.js";

export function responsesRequest(request: ModelRequest, origin: string, summary: string | undefined): string {
  const { temperature, topP, maxOutputTokens, reasoningEffort: effort } = request.settings;
  // Unless told otherwise the server makes a tool strict, and the model then fills in every optional argument.
  const tools = request.tools.map(flatToolOf).map(({ name, description, schema }) => ({
    type: "function",
    name,
    description,
    parameters: schema,
    strict: false,
  }));
  const input = request.messages.flatMap((it) => (it.role === "assistant" ? saidIn(it, origin) : givenIn(it)));
  return stringifyJson({
    model: request.model,
    stream: true,
    store: false,
    include: ["reasoning.encrypted_content"],
    temperature,
    top_p: topP,
    max_output_tokens: maxOutputTokens,
    reasoning: effort || summary ? { effort, summary } : undefined,
    instructions: request.system || undefined,
    tools: tools.length > 0 ? tools : undefined,
    input: input.length > 0 ? input : [{ role: "user", content: "" }],
  });
}

function givenIn(message: GivenMessage): Fields {
  const parts = partsOf(message);
  const text = onlyTextOf(parts);
  if (message.role === "user") return { role: "user", content: text ?? parts.map(inputOf) };
  const prefix = message.isError ? ERROR_PREFIX : "";
  if (prefix) parts.unshift({ type: "text", text: prefix });
  const output = text === undefined ? parts.map(inputOf) : prefix + text;
  return { type: "function_call_output", call_id: callIdOf(message.toolCallId), output };
}

function inputOf(part: ContentPart): Fields {
  if (part.type === "text") return { type: "input_text", text: part.text };
  if (part.type === "image") return { type: "input_image", image_url: dataUrlOf(part), detail: "auto" };
  return { type: "input_file", filename: fileNameOf(part), file_data: dataUrlOf(part) };
}

function saidIn(message: AssistantMessage, origin: string): Fields[] {
  return blocksOf(message, origin).map((block) => {
    if (block.kind === "call") {
      const call = message.toolCalls[block.index] as ModelToolCall;
      const named = { call_id: callIdOf(call.id), name: nameOf(call), arguments: argumentsOf(call) };
      return { type: "function_call", ...block.fields, ...named };
    }
    if (block.kind !== "text") return block.fields;
    const text = message.content.slice(block.from, block.to);
    if (!block.fields?.id) return { role: "assistant", ...block.fields, content: text };
    const content = [{ type: "output_text", text, annotations: [] }];
    return { type: "message", role: "assistant", status: "completed", ...block.fields, content };
  });
}
