import fc from "fast-check";
import { expect, test } from "vitest";
import { LimitExceeded } from "../../../core/errors.js";
import { Pool } from "./pool.js";

function pooled() {
  const open = new Set<{ key: string }>();
  const place = (key: string, patienceMs = 60_000) => ({
    key,
    bounds: { [key[0]!]: 2, all: 3 },
    idleMs: 60_000,
    patienceMs,
    open() {
      const connection = { key, isUsable: true, close: async () => void open.delete(connection) };
      open.add(connection);
      return connection;
    },
  });
  return { open, place, pool: new Pool<ReturnType<ReturnType<typeof place>["open"]>>() };
}

test("in any order of use, the bounds hold, nothing in use is closed, and everything is in the end", async () => {
  const uses = fc.array(fc.tuple(fc.constantFrom("a1", "a2", "a3", "b1", "b2"), fc.boolean()), { maxLength: 30 });
  const property = fc.asyncProperty(fc.scheduler(), uses, async (scheduler, wanted) => {
    const { open, place, pool } = pooled();
    const done = wanted.map(async ([key, fails]) => {
      await scheduler.schedule(Promise.resolve());
      await pool.use(place(key), async (connection) => {
        expect(connection).toMatchObject({ key, isUsable: true });
        expect(open.size).toBeLessThanOrEqual(3);
        expect([...open].filter((it) => it.key[0] === key[0]).length).toBeLessThanOrEqual(2);
        await scheduler.schedule(Promise.resolve());
        expect(open.has(connection)).toBe(true);
        if (fails) connection.isUsable = false;
      });
    });
    await scheduler.waitFor(Promise.all(done));
    await pool.close();
    expect(open.size).toBe(0);
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

test("one who finds every place in use is refused in time", async () => {
  const { place, pool } = pooled();
  for (const key of ["a1", "a2"]) void pool.use(place(key), () => new Promise(() => {}));
  await expect(pool.use(place("a3", 5), async () => {})).rejects.toThrow(LimitExceeded);
  expect(await pool.use(place("b1", 5), async () => "served")).toBe("served");
  await pool.close();
});
