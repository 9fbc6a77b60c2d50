import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { Unavailable } from "../core/errors.js";
import { createLogger } from "./logger.js";
import { Role } from "./role.js";
import { memoryStorage } from "./storage/memory.js";

beforeEach(() => void vi.useFakeTimers({ toFake: ["setInterval", "clearInterval", "performance"] }));
afterEach(() => void vi.useRealTimers());

/** Candidates on one storage. One that is cut off hears nothing and is not heard. */
function candidates() {
  const stored = memoryStorage();
  const all: { isCut: boolean; hear?: (text: string) => void }[] = [];
  return () => {
    const self = { isCut: false, holds: false, hear: undefined as any, role: undefined as any as Role };
    all.push(self);
    const call =
      (name: string) =>
      async (...args: unknown[]) => {
        if (self.isCut) throw new Unavailable("Cut off.");
        return stored[name](...args);
      };
    const storage = {
      get isReachable() {
        return !self.isCut;
      },
      get: call("get"),
      put: call("put"),
      create: call("create"),
      announce: (_, text) => all.forEach((to) => self.isCut || to.isCut || queueMicrotask(() => to.hear?.(text))),
      onAnnouncement: (_, hear) => ((self.hear = hear), () => (self.hear = undefined)),
    };
    self.role = new Role({
      storage: storage as any,
      name: "job",
      logger: createLogger("silent"),
      onGained: () => (self.holds = true),
      onLost: () => (self.holds = false),
    });
    onTestFinished(() => self.role.close());
    return self;
  };
}

async function pass(ms: number): Promise<void> {
  for (; ms > 0; ms -= 100) {
    await vi.advanceTimersByTimeAsync(100);
    await new Promise(setImmediate);
  }
}

test("of those that stand at once one wins, keeps the role, and hands it to one other when it resigns", async () => {
  const three = Array.from({ length: 3 }, candidates());
  await Promise.all(three.map(({ role }) => role.stand()));
  const holders = () => three.filter(({ role }) => role.isSure);
  const [first] = holders();
  await pass(10_000);
  expect(holders()).toEqual([first]);
  await first.role.close();
  await pass(100);
  expect(holders()).toHaveLength(1);
  expect(holders()).not.toContain(first);
});

test("a newcomer waits out a holder that has died, and not one that has resigned", async () => {
  const next = candidates();
  const dead = next();
  await dead.role.stand();
  dead.isCut = true;
  const second = next();
  await second.role.stand();
  await pass(2000);
  expect(second.holds).toBe(false);
  await pass(1500);
  expect(second.holds).toBe(true);
  await second.role.close();
  const third = next();
  await third.role.stand();
  expect(third.holds).toBe(true);
});

test.each([
  ["gives way to its successor, even unheard", 5000, [false, true]],
  ["goes on if nobody has taken over", 1000, [true, false]],
])("a holder that was cut off %s", async (_, cutMs, holding) => {
  const [old, standby] = Array.from({ length: 2 }, candidates());
  await old.role.stand();
  await standby.role.stand();
  old.isCut = true;
  await pass(cutMs);
  [old.isCut, old.hear] = [false, undefined];
  expect(old.role.isSure).toBe(false);
  await pass(1000);
  expect([old.role.isSure, standby.role.isSure]).toEqual(holding);
  expect([old.holds, standby.holds]).toEqual(holding);
});
