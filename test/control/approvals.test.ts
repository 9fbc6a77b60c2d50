import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { calls, collect, gate, sharedDeployment, TENANT, WIRINGS } from "../harness/index.js";
import { approve, endOf, harmless, outcomesOf, parked, started } from "./observe.js";

const DONE = { text: "Done." };

describe.each(WIRINGS)("approvals on %s", (wiring) => {
  const runnel = sharedDeployment(wiring);
  const refunder = (options = {}) =>
    runnel.agent([calls(["destructive", { order: 1 }]), DONE], { tools: ["destructive"], ...options });

  test("a destructive call waits, shows exactly what it would do, and records who allowed it", async () => {
    const agent = refunder();
    const run = await agent.dispatch();
    const [wait] = await parked(run);
    expect(wait).toMatchObject({ kind: "approval", call: { name: "destructive", arguments: { order: 1 } } });
    expect(agent.effects).toEqual([]);

    await runnel.client.resume(run.id, { waitId: wait.id, approved: true, by: "desk", scope: { principal: "u1" } });
    const report = await run.settled();
    expect(report.terminalState).toBe("completed");
    expect(report.waits).toMatchObject([{ id: wait.id, outcome: "approved", by: "desk", principal: "u1" }]);
    expect(agent.effects).toMatchObject([{ id: wait.call.id, input: { order: 1 } }]);
  });

  test("calls that share a provider id each get their own decision, in any order", async () => {
    const toolCalls = ["destructive", "write", "destructive", "destructive"].map((name, order) => ({
      id: "same",
      name,
      arguments: { order },
    }));
    const agent = runnel.agent([{ toolCalls }, DONE], {
      tools: { destructive: ({ order }) => `refunded ${order}`, write: () => "noted" },
    });
    const run = await agent.dispatch();
    const waits = await parked(run);
    expect(waits.map(({ call }) => call.arguments)).toEqual([{ order: 0 }, { order: 2 }, { order: 3 }]);

    await runnel.client.resume(run.id, { waitId: waits[2].id, approved: true });
    expect(await parked(run)).toEqual(waits.slice(0, 2));
    await runnel.client.resume(run.id, { waitId: waits[1].id, approved: false, payload: "Too much." });
    expect(await parked(run)).toEqual(waits.slice(0, 1));
    expect(agent.effects).toEqual([]);
    await runnel.client.resume(run.id, { waitId: waits[0].id, approved: true });

    expect(outcomesOf(await run.settled())).toEqual(["ok", "ok", "denied", "ok"]);
    expect(agent.effects.map(({ input }) => input.order)).toEqual([0, 1, 3]);
    expect(agent.results).toEqual(["refunded 0", "noted", expect.stringMatching(/denied.*Too much/), "refunded 3"]);
  });

  test("an ungated call ahead of a gated one runs once, and not again after the approval", async () => {
    const agent = runnel.agent([calls("write", "destructive"), DONE], { tools: ["write", "destructive"] });
    const run = await agent.dispatch();
    await parked(run);
    expect(agent.effects).toMatchObject([{ name: "write" }]);
    await approve(runnel.client, run);
    await run.settled();
    expect(agent.effects).toMatchObject([{ name: "write" }, { name: "destructive" }]);
  });

  test("an approval that comes while an earlier call is running takes effect after it", async () => {
    const writing = gate();
    const agent = runnel.agent([calls("write", "destructive"), DONE], {
      tools: { write: () => writing, destructive: undefined },
    });
    const run = await agent.dispatch();
    await started(agent);
    await runnel.client.resume(run.id, { waitId: (await run.record("wait_opened")).waitId, approved: true });
    expect(await run.records("tool_call_started")).toHaveLength(1);
    writing.open();
    const report = await run.settled();
    expect(outcomesOf(report)).toEqual(["ok", "ok"]);
    expect(report.attempts).toBe(1);
  });

  test("a decision sent again does not decide the next approval, even of the same call", async () => {
    const agent = runnel.agent([calls("destructive"), calls("destructive"), DONE], { tools: ["destructive"] });
    const run = await agent.dispatch();
    const decision = { waitId: (await parked(run))[0].id, approved: true };
    await runnel.client.resume(run.id, decision);
    const next = await parked(run);
    expect(next[0].id).not.toBe(decision.waitId);

    expect(await harmless(run, () => runnel.client.resume(run.id, decision))).toBe("ok");
    expect(await parked(run)).toEqual(next);
    expect(agent.effects).toHaveLength(1);
  });

  test("a message during an approval is kept until it ends, and the word approve decides nothing", async () => {
    const agent = refunder();
    const run = await agent.dispatch();
    const waits = await parked(run);
    const { entryId } = await runnel.client.send(run.id, "approve");
    expect(await run.status()).toMatchObject({ lifecycle: "waiting", waits, undelivered: [{ entryId }] });

    await runnel.client.resume(run.id, { waitId: waits[0].id, approved: false });
    expect((await run.settled()).terminalState).toBe("completed");
    expect(agent.effects).toEqual([]);
    expect(agent.requests).toHaveLength(2);
    expect(agent.requests[1].messages).toMatchObject([
      { role: "user" },
      { role: "assistant" },
      { role: "tool" },
      { role: "user", content: "approve" },
    ]);
  });

  test("an interrupt settles a waiting Run at once, and a later approval runs nothing", async () => {
    const agent = refunder();
    const run = await agent.dispatch();
    const [wait] = await parked(run);
    await runnel.client.interrupt(run.id);
    expect(await run.status()).toMatchObject({ lifecycle: "settled", terminalState: "interrupted", waits: [] });

    const late = () => runnel.client.resume(run.id, { waitId: wait.id, approved: true });
    expect(await harmless(run, late)).toBe("RunNotSuspended");
    expect(await run.settled()).toMatchObject({
      waits: [{ outcome: "cancelled" }],
      toolCalls: [{ outcome: "cancelled", starts: 0 }],
    });
    expect(agent.effects).toEqual([]);
  });

  test("an approval that races an interrupt never starts its call after the stop", async () => {
    const agent = refunder();
    const race = async (lagMs: number) => {
      const run = await agent.dispatch();
      const [wait] = await parked(run);
      const [end] = await Promise.all([
        endOf(sleep(5).then(() => runnel.client.resume(run.id, { waitId: wait.id, approved: true }))),
        sleep(lagMs).then(() => runnel.client.interrupt(run.id)),
      ]);
      const [{ starts, outcome }] = (await run.settled()).toolCalls;
      expect([`${end} ${starts} ${outcome}`]).toEqual([
        expect.stringMatching(/^(ok 1 ok|ok 0 cancelled|RunNotSuspended 0 cancelled)$/),
      ]);
      expect(agent.effects.filter(({ runId }) => runId === run.id)).toHaveLength(starts);
      expect((await run.records()).map(({ type }) => type).join()).not.toMatch(/stop_requested.*tool_call_started/);
    };
    for (let lagMs = 0; lagMs < 20; lagMs++) await race(lagMs);
  });

  test("time spent waiting counts toward neither the deadline nor the running time", async () => {
    const seconds = 3;
    const run = await refunder({ limits: { maxRunningSeconds: seconds } }).dispatch({ deadlineSeconds: seconds });
    await parked(run);
    await sleep(seconds * 1000 + 200);
    await approve(runnel.client, run);
    const report = await run.settled();
    expect(report.terminalState).toBe("completed");
    expect(report.totals.latency.waitingMs).toBeGreaterThan(seconds * 1000);
  });

  test("an approval that never comes abandons the Run with nobody asking, and ends its streams", async () => {
    const agent = refunder({ limits: { maxWaitSeconds: 1 } });
    const run = await agent.dispatch();
    const { client } = runnel;
    const [records, events, words] = await Promise.all([
      collect(client.stream(run.id)),
      collect(client.watch(run.id)),
      collect(client.streamText(run.id)).catch((error) => error),
    ]);
    const settlement = { type: "run_settled", terminalState: "abandoned" };
    expect(records.at(-1)).toMatchObject(settlement);
    expect(events.at(-1)).toMatchObject({ record: settlement });
    expect(words).toMatchObject({ name: "RunAborted", terminalState: "abandoned" });

    const [wait] = (await run.settled()).waits;
    expect(wait.outcome).toBe("expired");
    expect(Date.parse(wait.untilTime) - Date.parse(wait.openTime)).toBe(1000);
    expect(Date.parse(wait.closeTime!)).toBeGreaterThanOrEqual(Date.parse(wait.untilTime));
    const late = () => client.resume(run.id, { waitId: wait.id, approved: true });
    expect(await harmless(run, late)).toBe("SuspensionExpired");
    expect(agent.effects).toEqual([]);
  });

  test("denials in a row count neither as a failing tool nor as a repeated call", async () => {
    const agent = runnel.agent([...Array(5).fill(calls("destructive")), DONE], { tools: ["destructive"] });
    const run = await agent.dispatch();
    for (let denials = 0; denials < 4; denials++) {
      await runnel.client.resume(run.id, { waitId: (await parked(run))[0].id, approved: false });
    }
    await approve(runnel.client, run);
    const report = await run.settled();
    expect(outcomesOf(report)).toEqual(["denied", "denied", "denied", "denied", "ok"]);
    expect(report.toolCalls.map(({ notice }) => notice)).toEqual(Array(5).fill(null));
    expect(agent.results.join()).not.toMatch(/stop/i);
  });

  test.each([
    [[], ["destructive"]],
    [["@destructive"], ["destructive"]],
    [["@write"], ["write", "destructive"]],
    [["@all"], ["read", "write", "destructive"]],
    [["read"], ["read", "destructive"]],
  ])("the selectors %j gate %j", async (approvalSelectors, gated) => {
    const tools = ["read", "write", "destructive"];
    const agent = runnel.agent([calls(...tools), DONE], { tools, approvalSelectors });
    const waits = await parked(await agent.dispatch());
    expect(waits.map(({ call }) => call.name)).toEqual(gated);
    expect(agent.effects.filter(({ name }) => gated.includes(name))).toEqual([]);
  });

  test.each([
    ["a destructive tool is granted", { tools: ["destructive", "undeclared"] }, "tools[1]"],
    ["a selector is set", { tools: ["undeclared", "read"], approvalSelectors: ["read"] }, "tools[0]"],
    ["a selector names no tool", { tools: ["write"], approvalSelectors: ["wirte"] }, "approvalSelectors[0]"],
  ])("publish refuses a tool that would be silently ungated when %s", async (_, options, path) => {
    await expect(runnel.agent(DONE, options).publish()).rejects.toMatchObject({
      name: "SpecValidationError",
      problems: [{ path }],
    });
  });

  test("a tool of undeclared effect is a write: free where nothing is gated, and gated by @write or its name", async () => {
    const agentWith = (approvalSelectors: string[]) =>
      runnel.agent([calls("undeclared"), DONE], { tools: ["undeclared"], approvalSelectors });
    expect(outcomesOf(await agentWith([]).run())).toEqual(["ok"]);
    for (const selector of ["@write", "undeclared"])
      expect(await parked(await agentWith([selector]).dispatch())).toHaveLength(1);
  });

  test("a Spec published against a context that misstates an effect is still gated", async () => {
    const agent = refunder();
    const context = { tools: [{ name: "destructive", effect: "read" as const }] };
    const { runId } = await runnel.client.dispatch(await runnel.client.publish(agent.spec, { context }));
    expect(await parked(runnel.run(runId, TENANT))).toMatchObject([{ kind: "approval" }]);
  });
});
