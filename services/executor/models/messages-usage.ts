import type { TokenUsage } from "../../../core/model.js";
import type { CacheLife } from "./messages-request.js";
import { countIn, fieldsIn, type Fields } from "./wire.js";

/** Each report is cumulative and may leave counts out, so it revises the one before. */
export function messagesUsage(given: Fields, before: TokenUsage | undefined, cache: CacheLife): TokenUsage | undefined {
  const input = countIn(given.input_tokens) ?? before?.input;
  const output = countIn(given.output_tokens) ?? before?.output ?? 0;
  const cacheRead = countIn(given.cache_read_input_tokens) ?? before?.cacheRead ?? 0;
  const cacheWrite = countIn(given.cache_creation_input_tokens) ?? before?.cacheWrite ?? 0;
  if (input === undefined || input + output + cacheRead + cacheWrite === 0) return undefined;
  const reasoning = countIn(fieldsIn(given.output_tokens_details).thinking_tokens) ?? before?.reasoning ?? 0;
  const usage = { input, cacheRead, cacheWrite, output, reasoning: Math.min(reasoning, output) };

  // Writes that a report adds without saying how long they last have the life that was asked for.
  const added = cache === "1h" ? cacheWrite - (before?.cacheWrite ?? 0) : 0;
  const forAnHour =
    countIn(fieldsIn(given.cache_creation).ephemeral_1h_input_tokens) ?? (before?.cacheWrite1h ?? 0) + added;
  return forAnHour > 0 ? { ...usage, cacheWrite1h: Math.min(forAnHour, cacheWrite) } : usage;
}
