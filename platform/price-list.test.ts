import { calcPrice, waitForUpdate } from "@pydantic/genai-prices";
import fc from "fast-check";
import { expect, test } from "vitest";
import { costOf } from "../core/cost.js";
import { contextTokensOf, listPriceOf, providerAt } from "./price-list.js";

const costAt = (provider, model, tokens) => {
  const usage = { input: 0, cacheRead: 0, cacheWrite: 0, output: 0, reasoning: 0, ...tokens };
  return costOf(usage, listPriceOf(provider, model, usage));
};

test("a long prompt moves the whole call to the next tier, and a write of an hour has its own rate", () => {
  const sonnet = (tokens) => costAt("anthropic", "claude-sonnet-4-5-20250929", tokens);
  expect(sonnet({ input: 100_000, cacheRead: 100_000, output: 1000 })).toBe("0.345");
  expect(sonnet({ input: 100_001, cacheRead: 100_000, output: 1000 })).toBe("0.682506");
  expect(sonnet({ cacheWrite: 3000, cacheWrite1h: 1000 })).toBe("0.0135");
});

test("only a known provider's known model has a price or a window", () => {
  for (const [provider, model] of [
    [undefined, "gpt-4o"],
    ["my-openai", "gpt-4o"],
    ["openai", "unheard-of"],
    ["groq", "claude-haiku-4-5"],
  ]) {
    expect([listPriceOf(provider, model), contextTokensOf(provider, model)]).toEqual([undefined, undefined]);
  }
  expect(contextTokensOf("anthropic", "claude-haiku-4-5")).toBe(200_000);
  const urls = ["https://api.groq.com/openai/v1", "https://llm.example/api.openai.com", "http://localhost:11434/v1"];
  expect(urls.map((url) => providerAt(new URL(url)))).toEqual(["groq", undefined, undefined]);
});

test("every listed cost is what the library works out in floats", async () => {
  const listed = (await waitForUpdate()).flatMap(({ id, models }) => models.map((model) => [id, model.id]));
  const timeless = listed.filter(([providerId, model]) => {
    const prices = calcPrice({}, model, { providerId })?.model.prices;
    return listPriceOf(providerId, model) && !JSON.stringify(prices).includes("time_of_date");
  });
  expect(timeless.length).toBeGreaterThan(1000);
  const counts = fc.record({
    input: fc.nat(200_000),
    cacheRead: fc.nat(200_000),
    cacheWrite: fc.nat(9999),
    output: fc.nat(9999),
  });
  const agrees = fc.property(fc.constantFrom(...timeless), counts, ([providerId, model], tokens) => {
    const { input, cacheRead, cacheWrite, output } = tokens;
    const usage = {
      input_tokens: input + cacheRead + cacheWrite,
      cache_read_tokens: cacheRead,
      cache_write_tokens: cacheWrite,
      output_tokens: output,
    };
    expect(Number(costAt(providerId, model, tokens))).toBeCloseTo(
      calcPrice(usage, model, { providerId }).total_price,
      9,
    );
  });
  fc.assert(agrees, { seed: 1, numRuns: 500 });
});
