import { describe, expect, test } from "vitest";
import { calls, gate, sharedDeployment, until, WIRINGS } from "../harness/index.js";
import { endOf, harmless, outcomesOf, parked } from "./observe.js";

const DONE = { text: "Done." };
const tools = ["ask_question", "wait_for_event", "sleep", "destructive", "read"];
const QUESTION: [string, object] = ["ask_question", { question: "Which colour?" }];
const PAID: [string, object] = ["wait_for_event", { event: "paid" }];

describe.each(WIRINGS)("Waits on %s", (wiring) => {
  const runnel = sharedDeployment(wiring);

  test("a question shows its words, and its answer is the call's result", async () => {
    const agent = runnel.agent([calls(QUESTION), DONE], { tools });
    const run = await agent.dispatch();
    expect(await parked(run)).toMatchObject([{ kind: "question", question: "Which colour?" }]);
    await runnel.client.resume(run.id, { payload: { colour: "blue" }, by: "customer" });
    expect((await run.settled()).waits).toMatchObject([{ outcome: "answered", by: "customer" }]);
    expect(agent.results).toEqual(['{"colour":"blue"}']);
  });

  test("a model cannot ask a question unless its Spec grants that", async () => {
    const report = await runnel.agent([calls(QUESTION), DONE]).run();
    expect(report).toMatchObject({ terminalState: "completed", waits: [], toolCalls: [{ outcome: "rejected" }] });
  });

  test("an answer repeated under its idempotency key does not answer the next question", async () => {
    const run = await runnel.agent([calls(QUESTION), calls(QUESTION), DONE], { tools }).dispatch();
    const answer = (payload: string) => () => runnel.client.resume(run.id, { payload, idempotencyKey: "k" });
    await parked(run);
    await answer("blue")();
    await parked(run);
    expect(await harmless(run, answer("blue"))).toBe("ok");
    expect(await harmless(run, answer("red"))).toBe("IdempotencyConflict");
  });

  test("a Wait for a time ends by itself and not before, and `ask` sits it out", async () => {
    const agent = runnel.agent([calls(["sleep", { seconds: 0.3 }]), DONE], { tools });
    const { text, runId } = await runnel.client.ask(agent.spec, "Go.");
    expect(text).toBe("Done.");
    const [wait] = (await runnel.client.report(runId)).waits;
    expect(wait).toMatchObject({ kind: "time", outcome: "elapsed" });
    expect(agent.requests[1].timeMs).toBeGreaterThanOrEqual(Date.parse(wait.openTime) + 300);
  });

  test("a sleep past the longest Wait is an error for the model", async () => {
    const agent = runnel.agent([calls(["sleep", { seconds: 61 }]), DONE], { tools, limits: { maxWaitSeconds: 60 } });
    expect(outcomesOf(await agent.run())).toEqual(["rejected"]);
    expect(agent.results[0]).toContain("60 seconds");
  });

  test("Waits of every kind are open at once, each closes alone, and results keep the model's order", async () => {
    const agent = runnel.agent([calls(["sleep", { seconds: 0.2 }], QUESTION, PAID, "destructive"), DONE], { tools });
    const run = await agent.dispatch();
    await run.record("wait_closed");
    const kinds = async () => (await parked(run)).map(({ kind }) => kind);
    expect(await kinds()).toEqual(["question", "event", "approval"]);
    const [question, , approval] = await parked(run);

    await runnel.client.resume(run.id, { waitId: approval.id, approved: true });
    expect(await kinds()).toEqual(["question", "event"]);
    await runnel.client.resume(run.id, { event: "paid", payload: "in full" });
    expect(await kinds()).toEqual(["question"]);
    expect(agent.effects).toEqual([]);
    await runnel.client.resume(run.id, { waitId: question.id, payload: "blue" });

    const { waits } = await run.settled();
    expect(waits.map(({ outcome }) => outcome)).toEqual(["elapsed", "answered", "answered", "approved"]);
    expect(Date.parse(waits[0].closeTime!)).toBeGreaterThanOrEqual(Date.parse(waits[3].openTime));
    expect(agent.results).toEqual(["The time has passed.", "blue", "in full", "ok"]);
    expect(agent.requests).toHaveLength(2);
  });

  test("an event of another name leaves the Wait open, and is kept for its own", async () => {
    const agent = runnel.agent([calls(PAID), calls(["wait_for_event", { event: "shipped" }]), DONE], { tools });
    const run = await agent.dispatch();
    const waits = await parked(run);
    await runnel.client.resume(run.id, { event: "shipped", payload: "by sea" });
    expect(await parked(run)).toEqual(waits);
    await runnel.client.resume(run.id, { event: "paid" });
    await run.settled();
    expect(agent.results).toEqual(["null", "by sea"]);
  });

  test("early events are kept in order, each for one Wait, and a repeat under one key counts once", async () => {
    const thinking = gate();
    const agent = runnel.agent([{ ...calls(PAID, PAID), stall: thinking }, calls(PAID), DONE], { tools });
    const run = await agent.dispatch();
    await run.record("model_call_started");
    const pay = (payload: string, idempotencyKey = payload) =>
      runnel.client.resume(run.id, { event: "paid", payload, idempotencyKey });
    await pay("first");
    expect(await harmless(run, () => pay("first"))).toBe("ok");
    expect(await harmless(run, () => pay("other", "first"))).toBe("IdempotencyConflict");
    await pay("second");
    thinking.open();

    await parked(run);
    expect(agent.results).toEqual(["first", "second"]);
    expect(await harmless(run, () => pay("second"))).toBe("ok");
    await pay("third");
    await run.settled();
    expect(await harmless(run, () => pay("third"))).toBe("ok");
    expect(agent.results).toEqual(["first", "second", "third"]);
  });

  test("the report says who sent an event, even one that came early", async () => {
    const thinking = gate();
    const run = await runnel.agent([{ ...calls(PAID), stall: thinking }, DONE], { tools }).dispatch();
    await runnel.client.resume(run.id, { event: "paid", by: "bank", scope: { principal: "webhook" } });
    thinking.open();
    expect((await run.settled()).waits).toMatchObject([{ outcome: "answered", by: "bank", principal: "webhook" }]);
  });

  test("an event that races the opening of its Wait is never lost", async () => {
    const agent = runnel.agent([calls(PAID), DONE], { tools });
    const race = async (index: number) => {
      const run = await agent.dispatch();
      if (index % 2) await run.record("model_call_started");
      await runnel.client.resume(run.id, { event: "paid", payload: index });
      return (await run.settled()).toolCalls.map(({ result }) => result);
    };
    const indexes = [...Array(30).keys()];
    expect(await Promise.all(indexes.map(race))).toEqual(indexes.map((index) => [index]));
  });

  test.each([QUESTION, PAID])(
    "an unanswered %s expires, and an approved call behind it never runs",
    async (...call) => {
      const agent = runnel.agent([calls(call, "destructive"), DONE], { tools, limits: { maxWaitSeconds: 1 } });
      const run = await agent.dispatch();
      const { waitId } = await run.record("wait_opened", ({ kind }) => kind === "approval");
      // On a slow machine this is itself too late.
      expect(await endOf(runnel.client.resume(run.id, { waitId, approved: true }))).toMatch(/^(ok|SuspensionExpired)$/);
      const report = await run.settled();
      expect(report).toMatchObject({
        terminalState: "abandoned",
        stopReason: expect.stringContaining("maxWaitSeconds"),
      });
      expect(outcomesOf(report)).toEqual(["cancelled", "cancelled"]);
      for (const late of [{ waitId: report.waits[0].id, payload: "late" }, { payload: "late" }, { event: "paid" }])
        expect(await harmless(run, () => runnel.client.resume(run.id, late))).toBe("SuspensionExpired");
      expect(agent.effects).toEqual([]);
    },
  );

  test("`ask` throws RunWaiting rather than hang on a person, and the same call later gives the answer", async () => {
    const agent = runnel.agent([calls(["destructive", { order: 7 }]), DONE], { tools });
    const ask = () => runnel.client.ask(agent.spec, "Go.", { idempotencyKey: agent.spec.name });
    const error = await ask().catch((error) => error);
    expect(error).toMatchObject({
      name: "RunWaiting",
      waits: [{ kind: "approval", call: { arguments: { order: 7 } } }],
    });
    await expect(ask()).rejects.toMatchObject({ name: "RunWaiting", runId: error.runId });

    await runnel.client.resume(error.runId, { waitId: error.waits[0].id, approved: true });
    expect(await ask()).toMatchObject({ runId: error.runId, text: "Done." });
    expect(agent.effects).toHaveLength(1);
  });

  test("`ask` names the earlier Run of the Thread whose Wait holds it up", async () => {
    const agent = runnel.agent([calls(QUESTION), DONE], { tools });
    const first = await agent.dispatch();
    const second = await agent.dispatch({ continues: first.id });
    const error = await runnel.client.ask(agent.spec, "Well?", { continues: second.id }).catch((error) => error);
    expect(error).toMatchObject({ name: "RunWaiting", waitingRunId: first.id, waits: [{ kind: "question" }] });
    await runnel.client.resume(first.id, { payload: "blue" });
    expect((await runnel.run(error.runId).settled()).terminalState).toBe("completed");
  });

  test("the inbox lists a tenant's Runs by open Wait, with the calls, and drops each the moment it is decided", async () => {
    const scope = { tenant: "inbox" };
    const waitingOn = async (call: Parameters<typeof calls>[0], tenant = scope.tenant) => {
      const run = await runnel.agent([calls(call), DONE], { tools }).dispatch({ scope: { tenant } });
      return { runId: run.id, waits: await parked(run) };
    };
    const approvals = [];
    for (const order of [1, 2, 3]) approvals.unshift(await waitingOn(["destructive", { order }]));
    const [question, event] = [await waitingOn(QUESTION), await waitingOn(PAID)];
    await waitingOn("destructive", "elsewhere");
    await runnel.agent(DONE).run({ scope });

    const inbox = async (wait) => (await runnel.client.list({ wait, scope })).runs;
    expect(await inbox("approval")).toMatchObject(approvals);
    expect(await inbox(["question", "event"])).toMatchObject([event, question]);
    expect(await inbox(true)).toHaveLength(5);
    const page = await runnel.client.list({ wait: "approval", scope, pageSize: 2 });
    const rest = await runnel.client.list({ wait: "approval", scope, pageToken: page.nextPageToken });
    expect([page, rest]).toMatchObject([
      { runs: approvals.slice(0, 2) },
      { runs: [approvals[2]], nextPageToken: null },
    ]);

    await runnel.client.resume(approvals[0].runId, { waitId: approvals[0].waits[0].id, approved: false, scope });
    await runnel.client.interrupt(approvals[1].runId, { scope });
    expect(await inbox("approval")).toMatchObject([approvals[2]]);
  });

  test("the inbox shows a Wait while its Run is still busy with another call", async () => {
    const agent = runnel.agent([calls("read", "destructive"), DONE], {
      tools: { read: () => gate(), destructive: undefined },
    });
    const run = await agent.dispatch();
    await until(() => agent.effects.length);
    const { runs } = await runnel.client.list({ wait: "approval", specName: agent.spec.name });
    expect(runs).toMatchObject([{ runId: run.id, lifecycle: "running", waits: [{ kind: "approval" }] }]);
  });
});
