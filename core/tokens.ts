import type { ModelMessage } from "./model.js";

/** About right for English. A provider's own counts correct it wherever there are any. */
export const BYTES_PER_TOKEN = 4;
const FRAME_TOKENS = 4;
/** The most that providers count for one image. */
const MEDIA_TOKENS = 1600;

export const tokensIn = (text: string): number => Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);

/** A guess, as no tokenizer fits every model. */
export function tokensOf(message: ModelMessage): number {
  let tokens = FRAME_TOKENS + tokensIn(message.content);
  if (message.role === "assistant")
    for (const call of message.toolCalls) tokens += FRAME_TOKENS + tokensIn(call.arguments);
  else if (message.parts) for (const { type } of message.parts) if (type !== "text") tokens += MEDIA_TOKENS;
  return tokens;
}

/** How far short the guess may be, as a file can have any number of pages and a server also caps a request's bytes. */
export function mediaTokensAtMost(messages: readonly ModelMessage[]): number {
  const parts = messages.flatMap((message) => (message.role !== "assistant" && message.parts) || []);
  return parts.reduce((sum, part) => sum + (part.type === "text" ? 0 : part.data.length / BYTES_PER_TOKEN), 0);
}
