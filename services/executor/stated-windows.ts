import { LRUCache } from "lru-cache";
import { modelFor, type Runtime } from "./runtime.js";
import type { Soon } from "./soon.js";

const known = new WeakMap<Runtime, LRUCache<string, number>>();
/** Tenants choose the names. */
const NAMES_MAX = 10_000;

/** A model's window as the operator or its client states it, and `Infinity` if neither does. */
export function statedWindowOf(runtime: Runtime, model: string): Soon<number> {
  if (Object.hasOwn(runtime.contextTokens, model)) return runtime.contextTokens[model] ?? Infinity;
  const client = modelFor(runtime, model);
  if (!client?.contextTokens) return Infinity;
  const windows = known.get(runtime) ?? new LRUCache<string, number>({ max: NAMES_MAX });
  known.set(runtime, windows);
  const ask = async () => client.contextTokens?.(model);
  const keep = (stated: number | undefined): number => {
    const tokens = typeof stated === "number" && stated > 0 ? stated : Infinity;
    windows.set(model, tokens);
    return tokens;
  };
  return windows.get(model) ?? ask().then(keep, () => keep(undefined));
}
