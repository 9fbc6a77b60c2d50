import { setTimeout as pause } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { AccessDenied, type DispatchOptions } from "../../sdk/index.js";
import { calls, gate, never, SERVICES, sharedDeployment, until, WIRINGS } from "../harness/index.js";
import type { ToolBody } from "../harness/index.js";
import { call, child, flow, foreach, human, map, parallel, range, ref, retry } from "./specs.js";
import { treeOf, waitsOf } from "./stage.js";

const INTERVAL_MS = 100;
/** The harness's usage, 10 tokens in and 5 out, costs $0.002. */
const PRICE = { input: 100, output: 200 };
const config = {
  prices: { billed: PRICE, "billed-child": PRICE, capped: PRICE },
  modelLimits: {
    narrow: { concurrency: 3 },
    single: { concurrency: 1 },
    paced: { requestsPerMinute: 60_000 / INTERVAL_MS },
  },
};
const DESCRIBED = { description: "Helps." };
const delegates = ({ spec }: { spec: { name: string } }) => calls([spec.name, { task: "Go." }]);

describe.each(WIRINGS)("%s", (wiring) => {
  // Each test leaves every process running. Starting them anew would take most of the time.
  const runnel = sharedDeployment(wiring, { leaseSeconds: 3, config });
  let workflows = 0;

  /** The harness finds a tool's body by the name of the Spec that called it. */
  function workflow(steps: any[], tools: Record<string, ToolBody> = {}) {
    const name = `flow-${++workflows}`;
    return { spec: flow(steps, { name }), effects: runnel.agent([], { name, tools }).effects };
  }
  const dispatch = async (spec: any, options?: DispatchOptions) =>
    runnel.run((await runnel.client.dispatch(await runnel.client.publish(spec), options)).runId);
  const treeAt = async ({ id }: { id: string }) => treeOf(await runnel.client.report(id, { childDepth: 3 }));

  async function restart(...services: (typeof SERVICES)[number][]) {
    const programs = [...new Set(services.map((service) => runnel.programs[service]))];
    await Promise.all(programs.map((program) => program.kill()));
    await Promise.all(programs.map((program) => program.start()));
  }

  test("a tool Step whose executor dies after its effect is unknown, and no retry runs it again", async () => {
    const tools = { write: () => never, destructive: () => never };
    const goOn = { onFailure: "continue", ...retry(3) };
    const inner = workflow([call("write", "write", {}, retry(3))], tools);
    const branches = {
      plain: [call("plain", "write", {}, goOn), map("why1", ref("errors.plain.code"))],
      approved: [call("gated", "destructive", {}, goOn), map("why2", ref("errors.gated.code"))],
      within: [foreach("each", [1], [call("item", "write")], goOn), map("why3", ref("errors.each.code"))],
      below: [child("inner", inner.spec, {}, goOn), map("why4", ref("errors.inner.code"))],
    };
    const outer = workflow([parallel("all", branches)], tools);
    const run = await dispatch(outer.spec);
    await runnel.client.resume(run.id, { waitId: (await waitsOf(run, "approval"))[0]!.id, approved: true });
    await until(() => outer.effects.length === 3 && inner.effects.length === 1);
    await restart("executor");

    const report = await run.settled();
    expect(report.terminalState).toBe("completed");
    expect(Object.values(report.output as object)).toEqual(range(4).map(() => "OutcomeUnknown"));
    expect(report.toolCalls).toMatchObject(range(4).map(() => ({ outcome: "unknown", starts: 1 })));
    expect([outer.effects.length, inner.effects.length]).toEqual([3, 1]);
  });

  test("a grandchild's approval outlives a restart of everything, and the root's id gives it", async () => {
    const tools = ["write", "destructive"];
    const leaf = runnel.agent([calls("write"), calls("destructive"), { text: "Leaf." }], { tools, ...DESCRIBED });
    const middle = runnel.agent([delegates(leaf), { text: "Middle." }], { tools, subagents: [leaf.spec] });
    const run = await dispatch(workflow([child("middle", middle.spec)]).spec);
    const [approval] = await waitsOf(run, "approval");
    await restart(...SERVICES);

    expect(await waitsOf(run, "approval")).toEqual([approval]);
    await runnel.client.resume(run.id, { waitId: approval!.id, approved: true });
    expect((await run.settled()).output).toBe("Middle.");
    expect(leaf.effects.map(({ name }) => name)).toEqual(tools);
    expect([leaf.requests.length, middle.requests.length]).toEqual([3, 2]);
  });

  test("an interrupt settles three levels while a child is being admitted and an executor is down", async () => {
    const held = gate<string>();
    const stalled = runnel.agent({ stall: true });
    const branches = {
      early: [child("early", stalled.spec)],
      late: [call("hold", "read"), child("late", stalled.spec)],
    };
    const middle = workflow([parallel("all", branches)], { read: () => held });
    const run = await dispatch(workflow([child("middle", middle.spec, {})]).spec);
    await until(() => stalled.requests.length === 1 && middle.effects.length === 1);

    // On its own the scheduler can be held just before the admission. In one process the interrupt races it.
    const { executor, scheduler } = runnel.programs;
    const apart = scheduler !== executor;
    if (apart) scheduler.freeze();
    held.open("Go.");
    await runnel.run(middle.effects[0]!.runId).record("wait_opened", ({ call }) => call === 3);
    if (apart) await executor.kill();
    await runnel.client.interrupt(run.id);
    if (apart) scheduler.thaw();
    else await restart("executor");

    await run.settled();
    const tree = await treeAt(run);
    if (apart) await executor.start();
    expect(tree.map(({ terminalState }) => terminalState)).toEqual(range(4).map(() => "interrupted"));
  });

  test("a retry, a crash, an interrupt and a child are each in the report once, and missing usage is unknown", async () => {
    const helper = runnel.agent({ text: "Helped." }, { model: "billed-child", ...DESCRIBED });
    const boss = runnel.agent(
      [
        ({ tries }) => (tries === 0 ? { error: { status: 503 } } : tries === 1 ? { stall: true } : delegates(helper)),
        { text: "So far", stall: true },
      ],
      { model: "billed", subagents: [helper.spec], limits: { retryBackoffSeconds: 0.01 } },
    );
    const run = await boss.dispatch();
    await until(() => boss.requests.length === 2);
    await restart("executor");
    await until(() => boss.requests.length === 4);
    await runnel.client.interrupt(run.id);
    await run.settled();

    const [root, below] = await treeAt(run);
    expect(root.modelCalls).toMatchObject([
      { outcome: "failed", usage: null, cost: null },
      { outcome: "lost", usage: null, cost: null },
      { outcome: "ok", cost: "0.002" },
      { outcome: "cancelled", usage: null, cost: null },
    ]);
    expect(below.modelCalls).toMatchObject([{ outcome: "ok", cost: "0.002" }]);
    const totals = {
      modelCalls: 5,
      callsWithoutUsage: 3,
      cost: null,
      knownCost: "0.004",
      usage: { input: 20, output: 10 },
    };
    expect(root.totals).toMatchObject(totals);
    expect(await runnel.client.usage({ threadId: run.id })).toMatchObject({ ...totals, runs: 2 });
  });

  test("what settled children cost still counts toward maxCost after the scheduler restarts", async () => {
    const agent = runnel.agent({ text: "Done." }, { model: "capped" });
    const some = (id: string, count: number) =>
      foreach(id, range(count), [child(`${id}_c`, agent.spec)], { concurrency: 1 });
    const run = await dispatch(
      flow([some("before", 3), human("go", "More?"), some("after", 9)], { limits: { maxCost: 0.01 } }),
    );
    await waitsOf(run, "question");
    await restart("scheduler");
    await runnel.client.resume(run.id, { payload: "More." });
    expect(await run.settled()).toMatchObject({ failure: { code: "LimitExceeded" }, totals: { cost: "0.01" } });
    expect(agent.requests).toHaveLength(5);
  });

  test("a descendant's Wait is within reach of its Thread's token, and of no other token or tenant", async () => {
    const spec = flow([child("c", flow([human("h", "Well?")]), {})]);
    const [run, other] = [await dispatch(spec), await dispatch(spec)];
    const [{ id: waitId, runId }] = (await waitsOf(run, "question")) as any;
    const tokenFor = async (id: string) =>
      runnel.connect({ key: (await runnel.client.createToken(id, { permissions: ["read", "approve"] })).token });
    const rival = runnel.connect({ scope: { tenant: "rival" } });
    const rivals = await rival.dispatch(await rival.publish(spec));

    for (const [stranger, own] of [
      [await tokenFor(other.id), other.id],
      [rival, rivals.runId],
    ] as const) {
      for (const id of [run.id, runId]) {
        await expect(stranger.status(id)).rejects.toThrow(AccessDenied);
        await expect(stranger.resume(id, { waitId, payload: "No." })).rejects.toThrow(AccessDenied);
        await expect(stranger.resume(id, { payload: "No." })).rejects.toThrow(AccessDenied);
      }
      await expect(stranger.resume(own, { waitId, payload: "No." })).rejects.toThrow(
        /no Wait with that id|not waiting/,
      );
    }
    const owner = await tokenFor(run.id);
    expect((await owner.status(run.id)).waits[0]!.id).toBe(waitId);
    await owner.resume(run.id, { waitId, payload: "Yes." });
    expect((await run.settled()).output).toBe("Yes.");
  });

  test("a chat passes a batch of lower priority at the model's limit", async () => {
    const released = gate();
    const agent = runnel.agent({ text: "Done.", stall: released }, { model: "single" });
    const batch = await dispatch(flow([foreach("each", range(8), [child("c", agent.spec, "Batch.")])]), {
      priority: -1,
    });
    await until(async () => (await runnel.client.list({ parentRunId: batch.id })).runs.length === 8);
    await until(() => agent.requests.length === 1);
    const chat = await agent.dispatch({ input: "Chat." });
    await expect.poll(async () => (await chat.status()).queuedReason).toContain("at its limit");
    released.open();
    await Promise.all([chat.settled(), batch.settled()]);
    expect(agent.requests.findIndex(({ messages }) => messages[0]!.content === "Chat.")).toBe(1);
  });

  test("two executors together keep to a model's concurrency and rate", async () => {
    await until(() => runnel.executors());
    await runnel.addExecutor();
    let [open, most] = [0, 0];
    const full = gate();
    const narrow = runnel.agent(
      async ({ turn }) => {
        most = Math.max(most, ++open);
        if (open === 3) full.open();
        await full.then(() => pause(20));
        open--;
        return turn === 0 ? calls("read") : { text: "Done." };
      },
      { model: "narrow", tools: ["read"] },
    );
    const paced = runnel.agent([calls("read"), { text: "Done." }], { model: "paced", tools: ["read"] });
    const batchOf = async ({ spec }: any, count: number) =>
      (await dispatch(flow([foreach("each", range(count), [child("c", spec)])]))).settled();

    expect((await batchOf(narrow, 16)).output).toHaveLength(16);
    expect(most).toBe(3);
    expect(new Set(narrow.effects.map(({ pid }) => pid)).size).toBe(2);

    const startMs = Date.now();
    expect((await batchOf(paced, 8)).output).toHaveLength(8);
    expect(paced.requests).toHaveLength(16);
    // A slow machine can only make a call later, so each is held to its earliest time.
    paced.requests.forEach(({ timeMs }, index) =>
      expect(timeMs - startMs).toBeGreaterThan((index - 0.5) * INTERVAL_MS),
    );
  });
});
