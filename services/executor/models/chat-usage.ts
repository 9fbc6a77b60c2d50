import { addCosts, plainDecimal } from "../../../core/cost.js";
import type { TokenUsage } from "../../../core/model.js";
import { countIn, fieldsIn, type Fields } from "./wire.js";

/** `timings` is llama.cpp's. Missing or all-zero counts are unknown, as no call is free of tokens. */
export function chatUsage(usage: Fields, timings?: unknown): TokenUsage | undefined {
  const prompt = countIn(usage.prompt_tokens);
  const completion = countIn(usage.completion_tokens);
  if (prompt === undefined || completion === undefined || prompt + completion === 0) return undefined;

  const details = fieldsIn(usage.prompt_tokens_details);
  const cached = [details.cached_tokens, usage.prompt_cache_hit_tokens, usage.cached_tokens, fieldsIn(timings).cache_n];
  const cacheRead = Math.min(prompt, cached.map(countIn).find(Boolean) ?? 0);
  const cacheWrite = Math.min(prompt - cacheRead, countIn(details.cache_write_tokens) ?? 0);

  // Gemini and xAI count reasoning in the total but not in the completion.
  const output = Math.max(completion, (countIn(usage.total_tokens) ?? 0) - prompt);
  const reasoning = countIn(fieldsIn(usage.completion_tokens_details).reasoning_tokens) || output - completion;
  return {
    input: prompt - cacheRead - cacheWrite,
    cacheRead,
    cacheWrite,
    output,
    reasoning: Math.min(output, reasoning),
  };
}

const dollarsIn = (value: unknown): string | undefined =>
  typeof value === "number" && value >= 0 && value < 1e6 ? plainDecimal(value) : undefined;

/** What OpenRouter charged. Its `is_byok` tells it from a server whose `cost` may be in any unit. */
export function statedCost({ cost, is_byok, cost_details }: Fields): string | undefined {
  if (typeof is_byok !== "boolean") return undefined;
  // With the user's own key at the provider behind it, `cost` is only OpenRouter's fee.
  const [own, upstream] = [dollarsIn(cost), is_byok ? dollarsIn(fieldsIn(cost_details).upstream_inference_cost) : "0"];
  return own && upstream && addCosts(own, upstream);
}
