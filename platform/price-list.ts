import { createRequire } from "node:module";
import type * as GenaiPrices from "@pydantic/genai-prices";
import { LRUCache } from "lru-cache";
import { rateOf, type Price } from "../core/cost.js";
import type { TokenUsage } from "../core/model.js";

let library: typeof GenaiPrices | undefined;

/** Loaded when a known provider first needs it. It answers from the data that it ships with, and fetches nothing. */
const list = () => (library ??= createRequire(import.meta.url)("@pydantic/genai-prices") as typeof GenaiPrices);

/** Charges of every call that tokens in and out do not show. */
const OTHER_CHARGES = ["requests_kcount", "output_reasoning_mtok", "output_citation_mtok"];
/** So that a lookup, which tries each model's pattern, is not made for every call. Some prices change with the hour. */
const listings = new LRUCache<string, { listing: GenaiPrices.PriceCalculationResult }>({ max: 1000, ttl: 1000 });

function listingOf(provider: string | undefined, model: string): GenaiPrices.PriceCalculationResult {
  if (!provider) return null;
  const key = `${provider} ${model}`;
  const known = listings.get(key);
  if (known) return known.listing;
  const found = list().calcPrice({}, model, { providerId: provider });
  // The library also takes a name that only resembles a provider's.
  const listing = found?.provider.id === provider ? found : null;
  listings.set(key, { listing });
  return listing;
}

export function providerAt({ protocol, href }: URL): string | undefined {
  return protocol === "https:" ? list().findProvider({ providerApiUrl: href })?.id : undefined;
}

export const contextTokensOf = (provider: string | undefined, model: string): number | undefined =>
  listingOf(provider, model)?.model.context_window;

/** The rates at this moment. A prompt past a tier's start has all of the call's tokens charged at that tier. */
export function listPriceOf(provider: string | undefined, model: string, usage?: TokenUsage): Price | undefined {
  const rates = listingOf(provider, model)?.model_price;
  if (!rates || OTHER_CHARGES.some((key) => rates[key])) return undefined;
  const prompt = usage ? usage.input + usage.cacheRead + usage.cacheWrite : 0;
  const rate = (key: string): bigint | undefined => {
    const given = rates[`${key}_mtok`];
    if (typeof given !== "object") return given === undefined ? undefined : rateOf(given);
    const passed = given.tiers.filter(({ start }) => prompt > start).sort((a, b) => b.start - a.start);
    return rateOf(passed[0]?.price ?? given.base);
  };
  const [input, output] = [rate("input"), rate("output")];
  if (input === undefined || output === undefined) return undefined;
  // Where the list has no rate for the cache, the provider charges those tokens as any other input.
  const [cacheRead = input, cacheWrite = input] = [rate("cache_read"), rate("cache_write")];
  return { input, output, cacheRead, cacheWrite, cacheWrite1h: rate("cache_write_1h") };
}

/** OpenRouter states the cost of each call, whatever the model. */
export const hasListPrice = (provider: string | undefined, model: string): boolean =>
  provider === "openrouter" || listPriceOf(provider, model) !== undefined;
