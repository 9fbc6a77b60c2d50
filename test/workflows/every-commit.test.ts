import { setTimeout as pause } from "node:timers/promises";
import { beforeAll, describe, test, vi } from "vitest";
import { z } from "zod";
import { createLogger } from "../../platform/logger.js";
import { openJetStream } from "../../platform/storage/jetstream/index.js";
import type { Storage } from "../../platform/storage/storage.js";
import { session, tool, type Client, type Store } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { newKeySecret } from "../../services/gateway/keys.js";
import { startBackend } from "../../wiring/backend.js";
import { startTestNats } from "../servers/index.js";
import { branch, call, child, flow, foreach, human, loop, map, objectOf, parallel, ref, sleep, wait } from "./specs.js";
import { asks, treeOf } from "./stage.js";

const logger = createLogger("silent");
beforeAll(() => void vi.stubEnv("RUNNEL_LOG_LEVEL", "silent"));

const CLERK = { name: "clerk", model: "fake", tools: ["charge"], outputSchema: objectOf({ receipt: "string" }) };
const INNER = flow([call("post", "notify", { what: ref("input.what") })], { name: "inner" });

const SPEC = flow(
  [
    call("find", "lookup", { what: ref("input.order") }),
    parallel("both", {
      clerk: [child("clerk", CLERK, ref("steps.find"))],
      nested: [child("nested", INNER, { what: "nested" })],
      person: [human("colour", "Which colour?")],
    }),
    branch(
      "route",
      [{ when: { equals: [ref("steps.both.person"), "red"] }, steps: [call("pay", "refund", { what: "red" })] }],
      {
        otherwise: [call("never", "charge", { what: "never" })],
      },
    ),
    foreach("each", ["a", "b"], [call("bill", "charge", { what: ref("item") })]),
    loop("twice", [call("tell", "notify", { what: { $text: "round {{index}}" } })], {
      until: { equals: [ref("index"), 1] },
    }),
    call("flaky", "down", { what: "x" }, { retry: { times: 1, backoffSeconds: 0.001 }, onFailure: "continue" }),
    sleep("nap", 0.001),
    wait("shipped", "shipped"),
    map(
      "all",
      ["find", "both", "route", "each", "twice", "nap", "shipped"].map((id) => ref(`steps.${id}`)),
    ),
  ],
  { output: { all: ref("steps.all"), flaky: ref("errors.flaky.code") } },
);

const OUTPUT = {
  all: [
    "found A1",
    { clerk: { receipt: "did found A1" }, nested: "did nested", person: "red" },
    "did red",
    ["did a", "did b"],
    "did round 1",
    null,
    { by: "van" },
  ],
  flaky: "ToolFailed",
};
const EFFECTS = ["a", "b", "found A1", "nested", "red", "round 0", "round 1"];

/**
 * What outlives a crash. `lookup` and `down` are reads. `notify` is a write with `onCrash: "retry"`, which deduplicates
 * on the call's id. `charge` and `refund` have `onCrash: "ask"` and do not: their Waits are answered from the ledger.
 */
function outside() {
  const ledger: { id: string; what: string }[] = [];
  const starts: string[] = [];
  const entryOf = (id: string) => ledger.find((entry) => entry.id === id);
  const write = (what: string, id: string) => (ledger.push({ id, what }), `did ${what}`);
  const define = (name: string, options: object, body: (what: string, id: string) => string) =>
    tool({
      name,
      description: name,
      input: z.object({ what: z.string() }),
      ...options,
      run: ({ what }, { id }) => (starts.push(id), body(what, id)),
    });
  const tools = [
    define("lookup", { effect: "read" }, (what) => `found ${what}`),
    define("down", { effect: "read" }, () => {
      throw new Error("It is down.");
    }),
    define("notify", { effect: "write", onCrash: "retry" }, (what, id) =>
      entryOf(id) ? `did ${what}` : write(what, id),
    ),
    define("charge", { effect: "write", onCrash: "ask" }, write),
    define("refund", { effect: "destructive", onCrash: "ask" }, write),
  ];
  const model = new FakeModel(({ messages: [task, , result] }) =>
    result ? { text: JSON.stringify({ receipt: result.content }) } : asks("charge", { what: task!.content }),
  );
  return { ledger, starts, entryOf, tools, model };
}

/** Stores `commits` Commits, one at a time, and then nothing more. */
function mortal(storage: Storage, commits: number, acknowledges: boolean) {
  const life = { dead: false };
  const gone = () => Promise.reject(new Error("The process has died."));
  let last: Promise<unknown> = Promise.resolve();
  const append: Storage["append"] = async (...request) => {
    if (life.dead) return gone();
    const position = await storage.append(...request);
    life.dead = position !== undefined && --commits === 0;
    return life.dead && !acknowledges ? gone() : position;
  };
  const writes: Partial<Storage> = {
    append: (...request) => (last = last.catch(() => {}).then(() => append(...request))) as ReturnType<typeof append>,
    put: (key, value) => (life.dead ? gone() : storage.put(key, value)),
    create: (key, value) => (life.dead ? gone() : storage.create(key, value)),
  };
  const get = (real: any, name: keyof Storage) => writes[name] ?? real[name].bind?.(real) ?? real[name];
  return { life, storage: new Proxy(storage, { get }) as Storage };
}

const storeOn = (storage: Storage): Store => ({
  async open() {
    const key = newKeySecret();
    const openDatabase = () => Promise.reject(new Error("Nothing here needs a database."));
    const backend = await startBackend({ storage, openDatabase, rootKey: key, logger, leaseMs: 60_000, alone: true });
    return { ...backend, gateway: backend.gateway.service, key, patienceMs: 15_000 };
  },
});

/** Plays the caller and the people, until the Run settles or the services die. */
async function attend(client: Client, key: string, world: ReturnType<typeof outside>, life: { dead: boolean }) {
  const { runId } = await client.dispatch("every-kind", { input: { order: "A1" }, idempotencyKey: key });
  for (; !life.dead; await pause(10)) {
    const { lifecycle, waits } = await client.status(runId);
    if (lifecycle === "settled") return client.report(runId, { childDepth: 3 });
    for (const { id: waitId, kind, call } of waits) {
      const done = kind === "crash" && world.entryOf(call.id);
      if (done) await client.resume(runId, { waitId, payload: `did ${done.what}` });
      else if (kind === "crash" || kind === "approval") await client.resume(runId, { waitId, approved: true });
      else if (kind === "question") await client.resume(runId, { waitId, payload: "red" });
      else if (kind === "event") await client.resume(runId, { event: "shipped", payload: { by: "van" } });
    }
  }
  return undefined;
}

describe.concurrent("a workflow with every kind of Step, killed after each Commit of its tree in turn", () => {
  test.for([
    { acknowledges: false, when: "before the Commit is acted on" },
    { acknowledges: true, when: "after the calls that the Commit starts" },
  ])("has the same output and effects when it dies $when", { timeout: 400_000 }, async ({ acknowledges }, context) => {
    const { expect, onTestFinished } = context;
    const nats = await startTestNats();
    const real = await openJetStream({ ...nats, monitorUrls: [nats.monitorUrl], logger });
    onTestFinished(() => real.close().finally(nats.stop));
    const crashOutcomes = new Set<unknown>();

    let commits = 1;
    for (; ; commits++) {
      const world = outside();
      const { model, tools } = world;
      const key = `after-${commits}`;
      const { life, storage } = mortal(real, commits, acknowledges);
      const first = await session(model, { tools, store: storeOn(storage) });
      if (commits === 1) await first.publish(SPEC, { alias: "every-kind" });
      await attend(first, key, world, life).catch((error) => (life.dead ? undefined : Promise.reject(error)));
      await first.close();

      const second = await session(model, { tools, store: storeOn(real) });
      const report = (await attend(second, key, world, { dead: false }).finally(() => second.close()))!;
      expect(report.output, `${key}: ${report.failure?.message}`).toEqual(OUTPUT);
      expect(world.ledger.map(({ what }) => what).sort(), key).toEqual(EFFECTS);

      const tree = treeOf(report);
      expect(tree, key).toHaveLength(3);
      const paths = report.steps.map(({ path }) => path);
      expect(new Set(paths).size, key).toBe(paths.length);
      for (const { id, starts } of tree.flatMap(({ toolCalls }) => toolCalls))
        expect(world.starts.filter((started) => started === id).length, key).toBeLessThanOrEqual(starts);
      const modelCalls = tree.flatMap(({ modelCalls }) => modelCalls);
      expect(
        modelCalls.filter(({ outcome }) => outcome !== "lost"),
        key,
      ).toHaveLength(2);
      expect(model.requests.length, key).toBeLessThanOrEqual(modelCalls.length);
      for (const { kind, outcome } of tree.flatMap(({ waits }) => waits))
        if (kind === "crash") crashOutcomes.add(outcome);
      if (!life.dead) break;
    }

    expect(commits).toBeGreaterThan(25);
    expect(crashOutcomes).toContain(acknowledges ? "answered" : "approved");
  });
});
