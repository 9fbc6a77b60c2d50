import { costOf } from "../../core/cost.js";
import type { TokenUsage } from "../../core/model.js";
import type { Offer } from "../../gen/runnel/internal/v1/scheduler.js";
import { hasListPrice, listPriceOf } from "../../platform/price-list.js";
import { modelFor, type Runtime } from "./runtime.js";

export const isPriced = (runtime: Runtime, model: string): boolean =>
  runtime.prices.has(model) || hasListPrice(modelFor(runtime, model)?.provider, model);

/** At the operator's price, or else as the provider stated it, or else at the provider's list price. */
export function costOfCall(
  { prices }: Runtime,
  model: string,
  { provider, usage, cost }: { provider: string; usage?: TokenUsage | undefined; cost?: string | undefined },
): string | undefined {
  const own = prices.get(model);
  return own ? costOf(usage, own) : (cost ?? costOf(usage, listPriceOf(provider, model, usage)));
}

/** What publishing needs to tell whether a `maxCost` can be kept. */
export function pricesOffered(runtime: Runtime): Pick<Offer, "pricedModels" | "pricedProviders"> {
  const named = runtime.models.flatMap(({ models }) => models ?? []);
  return {
    pricedModels: [...new Set([...runtime.prices.keys(), ...named.filter((name) => isPriced(runtime, name))])],
    pricedProviders: runtime.models.flatMap(({ models, provider }) => (!models && provider) || []),
  };
}
