import type { TokenUsage } from "../../../../core/model.js";
import { asCount, asFields, type Fields } from "../loose-json.js";

/** Gives `undefined` for a report without counts. Some proxies send zeros for "unknown", and no call is free. */
export function usageOf(usage: Fields, timings: Fields): TokenUsage | undefined {
  const prompt = asCount(usage.prompt_tokens);
  const completion = asCount(usage.completion_tokens);
  if (prompt === undefined || completion === undefined || prompt + completion === 0) return undefined;

  const details = asFields(usage.prompt_tokens_details);
  const cached = [details.cached_tokens, usage.prompt_cache_hit_tokens, usage.cached_tokens, timings.cache_n];
  const cacheRead = Math.min(prompt, cached.map(asCount).find(Boolean) ?? 0);
  const cacheWrite = Math.min(prompt - cacheRead, asCount(details.cache_write_tokens) ?? 0);

  // Gemini and xAI count reasoning in the total but not in the completion.
  const output = Math.max(completion, (asCount(usage.total_tokens) ?? 0) - prompt);
  const reasoning = asCount(asFields(usage.completion_tokens_details).reasoning_tokens) || output - completion;
  return {
    input: prompt - cacheRead - cacheWrite,
    cacheRead,
    cacheWrite,
    output,
    reasoning: Math.min(output, reasoning),
  };
}
