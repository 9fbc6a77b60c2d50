import { modelFor, type Runtime } from "./runtime.js";
import { andThen, type Soon } from "./soon.js";

const known = new WeakMap<Runtime, Map<string, number>>();
/** Tenants choose the names. */
const NAMES_MAX = 10_000;

/** A model's window as the operator or its client states it, and `Infinity` if neither does. */
export function statedWindowOf(runtime: Runtime, model: string): Soon<number> {
  if (Object.hasOwn(runtime.contextTokens, model)) return runtime.contextTokens[model] ?? Infinity;
  const client = modelFor(runtime, model);
  if (!client?.contextTokens) return Infinity;
  const windows = known.get(runtime) ?? new Map<string, number>();
  known.set(runtime, windows);
  const ask = async () => client.contextTokens?.(model);
  return (
    windows.get(model) ??
    andThen(
      ask().catch(() => undefined),
      (stated) => {
        const tokens = typeof stated === "number" && stated > 0 ? stated : Infinity;
        if (windows.size >= NAMES_MAX) windows.clear();
        windows.set(model, tokens);
        return tokens;
      },
    )
  );
}
