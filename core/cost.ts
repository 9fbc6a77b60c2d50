import { z } from "zod";
import type { Spending as Stored, Usage } from "../gen/runnel/v1/record.js";
import type { TokenUsage } from "./model.js";

/** Prices have up to 12 decimals and are per million tokens, so 18 decimals hold any cost exactly. */
const PRICE_DECIMALS = 12;
const COST_DECIMALS = 18;

function unitsOf(decimal: string, decimals: number): bigint {
  const [whole = "", fraction = ""] = decimal.split(".");
  return BigInt(whole + fraction.padEnd(decimals, "0"));
}

function dollarsOf(units: bigint): string {
  const digits = units.toString().padStart(COST_DECIMALS + 1, "0");
  return `${digits.slice(0, -COST_DECIMALS)}.${digits.slice(-COST_DECIMALS)}`.replace(/\.?0*$/, "");
}

let plain: Intl.NumberFormat | undefined;

/** With no exponent, and without the noise in a float's last digits. */
export const plainDecimal = (value: number): string =>
  (plain ??= new Intl.NumberFormat("en-US", { useGrouping: false, maximumFractionDigits: PRICE_DECIMALS })).format(
    value,
  );

export const rateOf = (value: number | string): bigint =>
  unitsOf(typeof value === "string" ? value : plainDecimal(value), PRICE_DECIMALS);

const rate = z
  .union([z.number().min(0).max(1e6), z.string().regex(/^\d{1,7}(\.\d{1,12})?$/, "must be a decimal such as 0.15")])
  .transform(rateOf);

/** US dollars per million tokens, by model name. */
export const pricesSchema = z.record(
  z.string(),
  z.strictObject({
    input: rate,
    output: rate,
    cacheRead: rate.optional(),
    cacheWrite: rate.optional(),
    cacheWrite1h: rate.optional(),
  }),
);

export type Prices = z.input<typeof pricesSchema>;
export type Price = z.output<typeof pricesSchema>[string];

/** Unknown, rather than guessed, when the usage or the price of any kind of token in it is missing. */
export function costOf(usage: TokenUsage | undefined, price: Price | undefined): string | undefined {
  if (!usage || !price) return undefined;
  let units = 0n;
  const { input, cacheRead, cacheWrite, output } = usage;
  const cacheWrite1h = Math.min(cacheWrite, usage.cacheWrite1h ?? 0);
  const tokens = { input, cacheRead, cacheWrite: cacheWrite - cacheWrite1h, cacheWrite1h, output };
  for (const kind of ["input", "cacheRead", "cacheWrite", "cacheWrite1h", "output"] as const) {
    if (tokens[kind] === 0) continue;
    if (price[kind] === undefined) return undefined;
    units += BigInt(tokens[kind]) * price[kind];
  }
  return dollarsOf(units);
}

export const addCosts = (a: string, b: string): string =>
  dollarsOf(unitsOf(a, COST_DECIMALS) + unitsOf(b, COST_DECIMALS));

export type Spending = Stored & { usage: Usage };

export const subtractCosts = (a: string, b: string): string =>
  dollarsOf(unitsOf(a, COST_DECIMALS) - unitsOf(b, COST_DECIMALS));

export const noSpending = (): Spending => ({
  usage: { input: 0, cacheRead: 0, cacheWrite: 0, output: 0, reasoning: 0 },
  knownCost: "0",
  modelCalls: 0,
  callsWithoutUsage: 0,
  callsWithoutCost: 0,
});

export function addSpending(a: Spending, b: Stored): Spending {
  const more = b.usage;
  return {
    usage: !more
      ? a.usage
      : {
          input: a.usage.input + more.input,
          cacheRead: a.usage.cacheRead + more.cacheRead,
          cacheWrite: a.usage.cacheWrite + more.cacheWrite,
          output: a.usage.output + more.output,
          reasoning: a.usage.reasoning + more.reasoning,
        },
    knownCost: b.knownCost === "0" ? a.knownCost : addCosts(a.knownCost, b.knownCost),
    modelCalls: a.modelCalls + b.modelCalls,
    callsWithoutUsage: a.callsWithoutUsage + b.callsWithoutUsage,
    callsWithoutCost: a.callsWithoutCost + b.callsWithoutCost,
  };
}

export function spend(
  sum: Spending,
  { usage, cost }: { usage?: Usage | undefined; cost?: string | undefined },
): Spending {
  return addSpending(sum, {
    usage,
    knownCost: cost ?? "0",
    modelCalls: 1,
    callsWithoutUsage: usage ? 0 : 1,
    callsWithoutCost: cost === undefined ? 1 : 0,
  });
}

export const isCost = (text: string): boolean => /^\d+(\.\d{1,18})?$/.test(text);

/** For comparing costs. */
export const costUnitsOf = (cost: string): bigint => unitsOf(cost, COST_DECIMALS);

export const totalCostOf = (sum: Pick<Spending, "knownCost" | "callsWithoutCost">): string | undefined =>
  sum.callsWithoutCost === 0 ? sum.knownCost : undefined;
