/** One reply, to be written in any protocol. */
export interface Said {
  /** Signed or encrypted with `signature`. */
  thinking?: string;
  signature?: string;
  /** Each item is one delta. */
  text?: string[];
  calls?: { id: string; name: string; arguments: string }[];
  /** `input` leaves out the cache, and `reasoning` is a part of `output`. */
  usage?: { input: number; cacheRead: number; cacheWrite: number; output: number; reasoning: number };
}

const USAGE = { input: 10, cacheRead: 0, cacheWrite: 0, output: 5, reasoning: 0 };
const halves = (text: string) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)];

export const sse = (events: any[]): string =>
  events
    .map((it) => `${it.type ? `event: ${it.type}\n` : ""}data: ${typeof it === "string" ? it : JSON.stringify(it)}\n\n`)
    .join("");

export function messagesEvents(said: Said, stopReason?: string): any[] {
  const { thinking, signature = "c2ln", text = [], calls = [], usage = USAGE } = said;
  const blocks: [object, object[]][] = [];
  if (thinking !== undefined) {
    const deltas = halves(thinking).map((thinking) => ({ type: "thinking_delta", thinking }));
    blocks.push([
      { type: "thinking", thinking: "", signature: "" },
      [...deltas, { type: "signature_delta", signature }],
    ]);
  }
  if (text.length > 0) blocks.push([{ type: "text", text: "" }, text.map((text) => ({ type: "text_delta", text }))]);
  for (const { id, name, arguments: written } of calls) {
    const deltas = halves(written).map((partial_json) => ({ type: "input_json_delta", partial_json }));
    blocks.push([{ type: "tool_use", id, name, input: {} }, deltas]);
  }
  const prompt = {
    input_tokens: usage.input,
    cache_read_input_tokens: usage.cacheRead,
    cache_creation_input_tokens: usage.cacheWrite,
  };
  return [
    { type: "message_start", message: { id: "msg_1", content: [], usage: { ...prompt, output_tokens: 1 } } },
    { type: "ping" },
    ...blocks.flatMap(([content_block, deltas], index) => [
      { type: "content_block_start", index, content_block },
      ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ]),
    {
      type: "message_delta",
      delta: { stop_reason: stopReason ?? (calls.length > 0 ? "tool_use" : "end_turn") },
      usage: {
        input_tokens: null,
        output_tokens: usage.output,
        output_tokens_details: { thinking_tokens: usage.reasoning },
      },
    },
    { type: "message_stop" },
  ];
}

export function responsesEvents(said: Said, incomplete?: string): any[] {
  const { thinking, signature = "c2ln", text = [], calls = [], usage = USAGE } = said;
  const items: [any, string, string[]][] = [];
  if (thinking !== undefined) {
    const summary = [{ type: "summary_text", text: thinking }];
    items.push([
      { type: "reasoning", id: "rs_1", summary, encrypted_content: signature },
      "reasoning_summary_text",
      halves(thinking),
    ]);
  }
  if (text.length > 0) {
    const content = [{ type: "output_text", text: text.join("") }];
    items.push([{ type: "message", id: "msg_1", role: "assistant", content }, "output_text", text]);
  }
  for (const { id, name, arguments: written } of calls) {
    const item = { type: "function_call", id: `fc_${id}`, call_id: id, name, arguments: written };
    items.push([item, "function_call_arguments", halves(written)]);
  }
  const response = {
    output: items.map(([item]) => item),
    incomplete_details: incomplete && { reason: incomplete },
    usage: {
      input_tokens: usage.input + usage.cacheRead + usage.cacheWrite,
      input_tokens_details: { cached_tokens: usage.cacheRead, cache_write_tokens: usage.cacheWrite },
      output_tokens: usage.output,
      output_tokens_details: { reasoning_tokens: usage.reasoning },
    },
  };
  return [
    { type: "response.created", response: { id: "resp_1", error: null } },
    { type: "keepalive" },
    ...items.flatMap(([item, kind, deltas], output_index) => [
      {
        type: "response.output_item.added",
        output_index,
        item: { type: item.type, id: "early", encrypted_content: "c" },
      },
      ...deltas.map((delta) => ({ type: `response.${kind}.delta`, item_id: item.id, output_index, delta })),
      { type: "response.output_item.done", output_index, item },
    ]),
    { type: incomplete ? "response.incomplete" : "response.completed", response },
  ];
}

export function chatEvents({ thinking, signature = "c2ln", text = [], calls = [], usage = USAGE }: Said): any[] {
  const chunk = (delta: object, finish_reason: string | null = null) => ({
    object: "chat.completion.chunk",
    choices: [{ index: 0, delta, finish_reason }],
  });
  const details = [{ type: "reasoning.text", text: thinking, signature, index: 0 }];
  return [
    ...(thinking === undefined ? [] : [chunk({ reasoning: thinking, reasoning_details: details })]),
    ...text.map((content) => chunk({ content })),
    ...calls.map(({ id, ...call }, index) => chunk({ tool_calls: [{ index, id, function: call }] })),
    chunk({}, calls.length > 0 ? "tool_calls" : "stop"),
    {
      choices: [],
      usage: {
        prompt_tokens: usage.input + usage.cacheRead + usage.cacheWrite,
        prompt_tokens_details: { cached_tokens: usage.cacheRead, cache_write_tokens: usage.cacheWrite },
        completion_tokens: usage.output,
        completion_tokens_details: { reasoning_tokens: usage.reasoning },
      },
    },
    "[DONE]",
  ];
}

export const EVENTS = { anthropic: messagesEvents, openai: responsesEvents, openaiCompatible: chatEvents };
export type Protocol = keyof typeof EVENTS;
export const PROTOCOLS = Object.keys(EVENTS) as Protocol[];

/** The stream that a request to this path expects. */
export function streamFor(path: string, said: Said): string {
  const events = path.endsWith("/messages")
    ? messagesEvents
    : path.endsWith("/responses")
      ? responsesEvents
      : chatEvents;
  return sse(events(said));
}
