import fc from "fast-check";
import { expect, test } from "vitest";
import { addCosts, costOf, noSpending, pricesSchema, spend, totalCostOf } from "./cost.js";

const priceOf = (rates: object) => pricesSchema.parse({ m: rates }).m;
const usageOf = (tokens: object) => ({ input: 0, cacheRead: 0, cacheWrite: 0, output: 0, reasoning: 0, ...tokens });

test.each([
  [{ input: 1000, output: 500, reasoning: 400 }, { input: 0.15, output: 0.6 }, "0.00045"],
  [{ input: 1_000_000, output: 1_000_000 }, { input: 0.1, output: 0.2 }, "0.3"],
  [{ cacheRead: 3, cacheWrite: 1 }, { input: 3, output: 15, cacheRead: 0.3, cacheWrite: "3.75" }, "0.00000465"],
  [{ input: 1 }, { input: 1e-12, output: 0 }, "0.000000000000000001"],
  [{ output: 10_000_000 }, { input: 1, output: 10 }, "100"],
  [{}, { input: 1, output: 1 }, "0"],
])("%j at %j costs %s", (tokens, rates, cost) => expect(costOf(usageOf(tokens), priceOf(rates))).toBe(cost));

test("a cost is unknown without the usage, the price or the rate of a kind of token that was used", () => {
  const price = priceOf({ input: 1, output: 1 });
  expect([costOf(undefined, price), costOf(usageOf({}), undefined), costOf(usageOf({ cacheRead: 1 }), price)]).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
});

test("one unknown cost makes the total unknown, and keeps what is known", () => {
  let sum = spend(noSpending(), { usage: usageOf({ input: 2 }), cost: "0.1" });
  sum = spend(sum, { usage: usageOf({ input: 3 }), cost: "0.2" });
  expect(totalCostOf(sum)).toBe("0.3");
  sum = spend(sum, {});
  expect(totalCostOf(sum)).toBeUndefined();
  expect(sum).toEqual({
    usage: usageOf({ input: 5 }),
    knownCost: "0.3",
    modelCalls: 3,
    callsWithoutUsage: 1,
    callsWithoutCost: 1,
  });
});

test("the sum of any calls' costs is exact to the last digit", () => {
  const picos = fc.bigInt({ min: 0n, max: 10n ** 18n });
  const decimal = (units: bigint) => `${units / 10n ** 12n}.${String(units % 10n ** 12n).padStart(12, "0")}`;
  const calls = fc.array(fc.record({ input: fc.maxSafeNat(), output: fc.nat() }));
  const property = fc.property(picos, picos, calls, (input, output, calls) => {
    const price = priceOf({ input: decimal(input), output: decimal(output) });
    const total = calls.map((tokens) => costOf(usageOf(tokens), price)!).reduce(addCosts, "0");
    const exact = calls.reduce(
      (sum, tokens) => sum + BigInt(tokens.input) * input + BigInt(tokens.output) * output,
      0n,
    );
    expect(total).toMatch(/^(0|[1-9]\d*)(\.\d*[1-9])?$/);
    const places = total.split(".")[1]?.length ?? 0;
    expect(BigInt(total.replace(".", "")) * 10n ** BigInt(18 - places)).toBe(exact);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
