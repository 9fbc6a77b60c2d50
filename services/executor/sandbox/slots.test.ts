import { setImmediate as tick } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Slots } from "./slots.js";

function queueOn(slots: Slots) {
  const holding: { tenant: string; free: () => void }[] = [];
  const ask = (tenant: string, signal = new AbortController().signal) =>
    slots.take(tenant, signal).then((free) => free && holding.push({ tenant, free }));
  return { holding, ask, end: (index = 0) => holding.splice(index, 1)[0].free() };
}

test("a tenant with a long queue takes half, and newcomers start at once", async () => {
  const { holding, ask } = queueOn(new Slots(8));
  for (const tenant of "abcd") for (let count = 0; count < 50; count++) void ask(tenant);
  await tick();
  expect(holding.map(({ tenant }) => tenant).join("")).toBe("aaaabbcd");
});

test("tenants take turns at a single slot, and one that gives up is passed over", async () => {
  const { holding, ask, end } = queueOn(new Slots(1));
  const leaving = new AbortController();
  for (const tenant of "aaaabb") void ask(tenant);
  const left = ask("c", leaving.signal);
  leaving.abort();
  expect(await left).toBeUndefined();
  let order = "";
  for (await tick(); holding.length > 0; await tick()) {
    order += holding[0].tenant;
    end();
  }
  expect(order).toBe("aababa");
});

test("whatever comes and goes, the bound holds and everyone is served", async () => {
  const moves = fc.array(fc.oneof(fc.constantFrom("a", "b", "c"), fc.nat()), { maxLength: 40 });
  const property = fc.asyncProperty(fc.integer({ min: 1, max: 6 }), moves, async (size, all) => {
    const { holding, ask, end } = queueOn(new Slots(size));
    const asked = [];
    for (const move of all) {
      if (typeof move === "string") asked.push(ask(move));
      else if (holding.length > 0) end(move % holding.length);
      await tick();
      expect(holding.length).toBeLessThanOrEqual(size);
    }
    for (; holding.length > 0; await tick()) end();
    expect(await Promise.all(asked)).not.toContain(undefined);
  });
  await fc.assert(property, { seed: 1 });
});
