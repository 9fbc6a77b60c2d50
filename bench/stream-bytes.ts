const WORDS = " Your refund for the café order is on its way, and should arrive within 3 days.".split(/(?= )/);
const ID = "01830d662ab3856501693c32183a488190a612c410a0a39823";

const typed = (events: { type: string; [field: string]: unknown }[]): string[] =>
  events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);

function chat(tokens: string[]): string[] {
  const head = {
    id: `chatcmpl-${ID.slice(0, 29)}`,
    object: "chat.completion.chunk",
    created: 1_798_000_000,
    model: "m",
  };
  const choice = (delta: object, finish_reason: string | null) => ({
    ...head,
    choices: [{ index: 0, delta, finish_reason }],
  });
  const usage = { ...head, choices: [], usage: { prompt_tokens: 9, completion_tokens: tokens.length } };
  const chunks = [...tokens.map((content) => choice({ content }, null)), choice({}, "stop"), usage];
  return [...chunks.map((chunk) => JSON.stringify(chunk)), "[DONE]"].map((data) => `data: ${data}\n\n`);
}

const messages = (tokens: string[]): string[] =>
  typed([
    { type: "message_start", message: { id: "msg_1", content: [], usage: { input_tokens: 9, output_tokens: 1 } } },
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
    ...tokens.map((text) => ({ type: "content_block_delta", index: 0, delta: { type: "text_delta", text } })),
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: tokens.length } },
    { type: "message_stop" },
  ]);

function responses(tokens: string[]): string[] {
  const item = { type: "message", id: `msg_${ID}`, content: [{ type: "output_text", text: tokens.join("") }] };
  const place = { item_id: item.id, output_index: 0, content_index: 0 };
  return typed([
    { type: "response.output_item.added", output_index: 0, item: { ...item, content: [] } },
    ...tokens.map((delta, sequence_number) => ({
      type: "response.output_text.delta",
      sequence_number,
      ...place,
      delta,
    })),
    { type: "response.output_item.done", output_index: 0, item },
    {
      type: "response.completed",
      response: { output: [item], usage: { input_tokens: 9, output_tokens: tokens.length } },
    },
  ]);
}

export const STREAMS = { openaiCompatible: chat, anthropic: messages, openai: responses };

export const tokensOf = (count: number): string[] =>
  Array.from({ length: count }, (_, at) => WORDS[at % WORDS.length]!);
