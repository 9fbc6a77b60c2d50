import { randomBytes } from "node:crypto";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ConfigError, InvalidArgument, LimitExceeded, Unavailable } from "../../core/errors.js";
import { memoryStorage } from "../../platform/storage/memory.js";
import { VALUE_BYTES_MAX, type Storage } from "../../platform/storage/storage.js";
import { followerOf, startNatsCluster } from "../servers/nats-cluster.js";
import {
  appendAll,
  bytes,
  follow,
  newRun,
  openOn,
  ownServer,
  readAll,
  text,
  times,
  until,
  watch,
  type Defer,
} from "./fixtures.js";

const implementations: Record<string, (defer: Defer) => Promise<() => Promise<Storage>>> = {
  memory: async () => async () => memoryStorage(),
  JetStream: async (defer) => (await ownServer(defer)).open,
  "JetStream with three streams": async (defer) => {
    const server = await ownServer(defer);
    return () => server.open({ streams: 3 });
  },
  "JetStream on three nodes, one of them down": async (defer) => {
    const cluster = await startNatsCluster();
    defer(cluster.stop);
    await openOn(cluster, defer);
    await (await followerOf(cluster)).process.kill("SIGINT");
    return () => openOn(cluster, defer);
  },
};

describe.each(Object.entries(implementations))("%s", (_name, start) => {
  const cleanUps: Parameters<Defer>[0][] = [];
  let open: () => Promise<Storage>;
  let storage: Storage;
  const texts = async (runId: string, after = 0) =>
    (await readAll(storage, runId, after)).map(({ data }) => text(data));

  beforeAll(async () => {
    open = await start((cleanUp) => cleanUps.unshift(cleanUp));
    storage = await open();
  });
  afterAll(async () => {
    for (const cleanUp of cleanUps) await cleanUp();
  });

  describe("append and read", () => {
    test("a Run reads back in order from any position", async () => {
      const run = newRun();
      const values = times(9, String);
      const positions = await appendAll(storage, run, values.map(bytes));
      const page = await storage.read(run.runId, 0);
      expect(page.more).toBe(false);
      expect(page.commits.map(({ runId, position }) => [runId, position])).toEqual(
        positions.map((p) => [run.runId, p]),
      );
      for (const [index, position] of positions.entries()) {
        expect(await texts(run.runId, position)).toEqual(values.slice(index + 1));
      }
      expect((await storage.heads())[page.commits[0].stream]).toBe(positions.at(-1));
    });

    test("an unknown Run has no Commits", async () => {
      await storage.append(newRun(), 0, bytes("another's"));
      for (const runId of [newRun().runId, "*", ">", "a b", ""]) {
        expect(await storage.read(runId, 0)).toEqual({ commits: [], more: false });
      }
    });

    test("the same bytes again are a success, and others a conflict", async () => {
      const run = newRun();
      const [first, second] = await appendAll(storage, run, ["a", "b", "c"].map(bytes));
      expect(await storage.append(run, 0, bytes("a"))).toBe(first);
      expect(await storage.append(run, first, bytes("b"))).toBe(second);
      expect(await storage.append(run, first, bytes("c"))).toBeUndefined();
      expect(await storage.append(run, second + 1000, bytes("d"))).toBeUndefined();
      expect(await storage.append(newRun(), first, bytes("b"))).toBeUndefined();
      expect(await texts(run.runId)).toEqual(["a", "b", "c"]);
    });

    test("of racing appends to each Run, exactly one wins", async () => {
      await Promise.all(
        times(20, async () => {
          const run = newRun();
          const results = await Promise.all(times(3, (i) => storage.append(run, 0, bytes(`${i}`))));
          const winners = results.flatMap((position, i) => (position === undefined ? [] : [[position, `${i}`]]));
          expect(winners).toHaveLength(1);
          expect((await readAll(storage, run.runId)).map(({ position, data }) => [position, text(data)])).toEqual(
            winners,
          );
        }),
      );
    });

    test("any mix of fresh, stale and repeated appends acts as a list does", async () => {
      const step = fc.record({ behind: fc.nat(2), value: fc.constantFrom("", "a", "b") });
      const property = fc.asyncProperty(fc.array(step, { maxLength: 8 }), async (steps) => {
        const run = newRun();
        const log: [number | undefined, string | undefined][] = [];
        for (const { behind, value } of steps) {
          const index = Math.max(0, log.length - behind);
          const position = await storage.append(run, log[index - 1]?.[0] ?? 0, bytes(value));
          if (index === log.length) log.push([position, value]);
          else expect(position).toBe(log[index][1] === value ? log[index][0] : undefined);
        }
        expect((await readAll(storage, run.runId)).map(({ position, data }) => [position, text(data)])).toEqual(log);
      });
      await fc.assert(property, { seed: 1, numRuns: 30 });
    });

    test("a tenant may have any name", async () => {
      for (const tenant of ["", "a.b", "*", ">", "a b\r\nPUB x 0\r\n", "münchen", "x".repeat(5000)]) {
        const run = newRun(tenant);
        await appendAll(storage, run, ["a", "b"].map(bytes));
        expect(await texts(run.runId)).toEqual(["a", "b"]);
      }
    });

    test("the largest Commits come back whole, in pages", async () => {
      const run = newRun();
      const values = times(5, () => randomBytes(VALUE_BYTES_MAX));
      await appendAll(storage, run, values);
      expect((await storage.read(run.runId, 0)).more).toBe(true);
      const commits = await readAll(storage, run.runId);
      expect(commits.map(({ data }, i) => values[i].equals(data))).toEqual(times(5, () => true));
    });

    test("bad input is refused", async () => {
      const tooLarge = new Uint8Array(VALUE_BYTES_MAX + 1);
      await expect(storage.append(newRun(), 0, tooLarge)).rejects.toThrow(LimitExceeded);
      await expect(storage.put("large", tooLarge)).rejects.toThrow(LimitExceeded);
      await expect(storage.append(newRun(), -1, bytes("a"))).rejects.toThrow(InvalidArgument);
      await expect(storage.append({ tenant: "acme", runId: "a b" }, 0, bytes("a"))).rejects.toThrow(InvalidArgument);
      expect(() => watch(storage, "*")).toThrow(InvalidArgument);
      expect(() => storage.onDeltas(">", () => {})).toThrow(InvalidArgument);
      for (const key of ["", "a..b", "a.*", "a b", "a\n", "k".repeat(5000)]) {
        await expect(storage.get(key)).rejects.toThrow(InvalidArgument);
        await expect(storage.remove(key)).rejects.toThrow(InvalidArgument);
      }
    });
  });

  describe("tail", () => {
    const load = (runs: number, each: number, size = 10) =>
      Promise.all(
        times(runs, () =>
          appendAll(
            storage,
            newRun(),
            times(each, () => Buffer.alloc(size)),
          ),
        ),
      );

    async function expectEverything(tail: ReturnType<typeof follow>, from: number[]) {
      const wanted = (await storage.heads()).map((head, stream) =>
        times(head - from[stream], (i) => from[stream] + i + 1),
      );
      await until(() => tail.seen.length >= wanted.flat().length);
      await tail.stop();
      expect(wanted.map((_, stream) => tail.positions(stream))).toEqual(wanted);
    }

    test("gives what is stored and then what comes, once and in order, whenever it starts", async () => {
      const from = await storage.heads();
      await load(5, 2);
      const early = follow(storage, from);
      const loading = load(60, 10);
      await until(() => early.seen.length > 100);
      const late = follow(storage, from);
      await loading;
      await load(5, 2);
      await expectEverything(early, from);
      await expectEverything(late, from);
    });

    test("gives the Commits that read gives", async () => {
      const tail = follow(storage, await storage.heads());
      const run = newRun("a.b");
      await appendAll(storage, run, ["a", "", "c"].map(bytes));
      await until(() => tail.seen.length === 3);
      await tail.stop();
      expect(tail.seen).toEqual(await readAll(storage, run.runId));
    });

    test("one that is stuck holds up no other, keeps a bounded backlog and then catches up", async () => {
      const from = await storage.heads();
      let release = () => {};
      let pace: Promise<void> | undefined = new Promise((resolve) => (release = resolve));
      let largestBatch = 0;
      const stuck = follow(storage, from, (commits) => {
        largestBatch = Math.max(largestBatch, commits.length);
        return pace;
      });
      const quick = follow(storage, from);
      await load(1, 1);
      await until(() => stuck.seen.length === 1);
      await load(4, 25, 400_000);
      await until(() => quick.seen.length === 101);
      expect(stuck.seen).toHaveLength(1);
      pace = undefined;
      release();
      await load(5, 2);
      await expectEverything(stuck, from);
      await expectEverything(quick, from);
      expect(largestBatch).toBeLessThan(70);
    });

    test("rejects when its handler does", async () => {
      const tail = follow(storage, await storage.heads(), () => Promise.reject(new Error("no database")));
      await Promise.all([expect(tail.ended).rejects.toThrow("no database"), load(1, 1)]);
    });

    test("hands over nothing once aborted", async () => {
      const tail = follow(storage, []);
      await tail.stop();
      await storage.tail([], (commits) => void tail.seen.push(...commits), AbortSignal.abort());
      expect(tail.seen).toEqual([]);
    });

    test("refuses a checkpoint from beyond the log", async () => {
      const beyond = (await storage.heads()).map((head) => head + 1);
      await expect(follow(storage, beyond).ended).rejects.toThrow(ConfigError);
    });
  });

  describe("live and deltas", () => {
    test.each([false, true])("a listener gets its Run's Commits from now on (beside a tail: %s)", async (tailing) => {
      const tail = tailing ? follow(storage, await storage.heads()) : undefined;
      const run = newRun();
      const [first] = await appendAll(storage, run, [bytes("before")]);
      const [leaving, staying] = [watch(storage, run.runId), watch(storage, run.runId)];
      const [second] = await Promise.all([
        storage.append(run, first, bytes("a")),
        ...times(20, () => storage.append(newRun(), 0, bytes("another's"))),
      ]);
      await until(() => leaving.events.length > 0);
      leaving.stop();
      await storage.append(run, second!, bytes("b"));
      await until(() => staying.events.length > 1);
      staying.stop();
      await tail?.stop();
      expect([leaving.events, staying.events]).toEqual([["a"], ["a", "b"]]);
    });

    test("a listener outlives a tail", async () => {
      const tail = follow(storage, await storage.heads());
      const run = newRun();
      const [first] = await appendAll(storage, run, [bytes("before")]);
      await until(() => tail.seen.length === 1);
      const { events, stop } = watch(storage, run.runId);
      await tail.stop();
      await storage.append(run, first, bytes("after"));
      await until(() => events.includes("after"));
      stop();
      expect(events.filter((event) => event !== "gap")).toEqual(["after"]);
    });

    test("deltas reach those who listen to the Run", async () => {
      const { runId } = newRun();
      const heard: unknown[] = [];
      storage.sendDeltas(runId, bytes("early"));
      const stop = storage.onDeltas(runId, (data) => heard.push(text(data)));
      storage.sendDeltas(newRun().runId, bytes("another's"));
      for (const delta of ["a", "b"]) storage.sendDeltas(runId, bytes(delta));
      await until(() => heard.length === 2);
      stop();
      storage.sendDeltas(runId, bytes("late"));
      await storage.heads();
      expect(heard).toEqual(["a", "b"]);
    });
  });

  describe("keys", () => {
    test("the last put wins, whatever its size", async () => {
      expect(await storage.get("put.k")).toBeUndefined();
      for (const value of [bytes("a"), bytes(""), randomBytes(VALUE_BYTES_MAX), bytes("b")]) {
        await storage.put("put.k", value);
        expect(value.equals((await storage.get("put.k"))!)).toBe(true);
      }
    });

    test("puts of one key land in the order of the calls", async () => {
      const values = times(30, String);
      await Promise.all(values.map((value) => storage.put("race.k", bytes(value))));
      expect(text(await storage.get("race.k"))).toBe("29");
    });

    test("racing creates agree", async () => {
      const values = await Promise.all(times(5, (i) => storage.create("create.k", bytes(`${i}`))));
      expect(new Set(values.map(text))).toEqual(new Set([text(await storage.get("create.k"))]));
    });

    test("a prefix is whole tokens", async () => {
      for (const key of ["p", "p.a", "p.a.b", "pq.a"]) await storage.put(key, bytes(key));
      expect((await storage.keys("p")).sort()).toEqual(["p.a", "p.a.b"]);
      await storage.remove("p");
      expect(await storage.keys("p")).toEqual([]);
      expect([await storage.get("p"), await storage.get("pq.a")].map(text)).toEqual(["p", "pq.a"]);
      expect(text(await storage.create("p.a", bytes("anew")))).toBe("anew");
    });
  });

  test("closing ends tails and refuses further calls", async () => {
    const closing = await open();
    const tail = follow(closing, await closing.heads());
    await closing.close();
    await tail.ended;
    await expect(closing.append(newRun(), 0, bytes("a"))).rejects.toThrow(Unavailable);
    await expect(closing.read(newRun().runId, 0)).rejects.toThrow(Unavailable);
    await expect(closing.get("k")).rejects.toThrow(Unavailable);
  });
});
