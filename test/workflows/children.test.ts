import { setTimeout as pause } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { createLogger } from "../../platform/logger.js";
import { CorruptLog, InvalidArgument, RunWaiting, SpecValidationError, WaitNotFound } from "../../sdk/index.js";
import { gate, until } from "../harness/index.js";
import { call, child, flow, foreach, human, map, objectOf, parallel, range, ref, retry, sleep, wait } from "./specs.js";
import { asks, ownStage, sharedStage, treeOf, waitsOf } from "./stage.js";

const s = sharedStage();
const repeatsResult = ({ messages }: any) => ({ text: messages.at(-1).content });
const nested = (spec: any, levels: number): any =>
  levels === 0 ? spec : flow([child("down", nested(spec, levels - 1), {})]);
const problemsOf = (spec: any) =>
  s.client.publish(spec).then(
    () => [],
    (error) => (expect(error).toBeInstanceOf(SpecValidationError), error.problems.map(({ message }: any) => message)),
  );
const settledTree = async (run: { id: string; settled(): Promise<unknown> }) => (
  await run.settled(),
  treeOf(await s.client.report(run.id, { childDepth: 3 }))
);

describe("children", () => {
  test("a tree of agents and workflows finishes on one place", async () => {
    const one = await ownStage({ concurrency: 1 });
    const leaf = one.agent(repeatsResult);
    const middle = one.agent([({ messages }) => asks(leaf.name, { task: messages[0]!.content }), repeatsResult], {
      subagents: [leaf.spec],
    });
    const spec = nested(flow([foreach("each", ["a", "b", "c"], [child("middle", middle.spec, ref("item"))])]), 1);
    expect((await one.run(spec)).output).toEqual(["a", "b", "c"]);
  });

  test("a subagent sees only its task and its own tools", async () => {
    const [mine, shared] = [s.tool(), s.tool()];
    const helper = s.agent([asks(mine.name), repeatsResult], { tools: [shared.name] });
    const boss = s.agent([asks(helper.name, { task: "Help." }), repeatsResult], {
      tools: [mine.name, shared.name],
      subagents: [helper.spec],
    });
    expect((await s.client.ask(boss.spec, "A secret.")).text).toContain("There is no tool");
    expect(helper.requests[0]).toMatchObject({ messages: [{ content: "Help." }], tools: [{ name: shared.name }] });
    expect(mine.inputs).toEqual([]);
    const greedy = s.agent({}, { subagents: [helper.spec] });
    expect(await problemsOf(greedy.spec)).toEqual([expect.stringContaining("at most its parent's")]);
  });

  test("the root's selectors gate a grandchild's call", async () => {
    const write = s.tool(() => "written", { effect: "write" });
    const inner = nested(flow([call("t", write)]), 2);
    expect((await s.run(inner)).output).toBe("written");
    const run = await s.dispatch({ ...inner, approvalSelectors: ["@write"] });
    const [approval] = await waitsOf(run, "approval");
    expect(approval!.call.name).toBe(write.name);
    await s.client.resume(run.id, { waitId: approval!.id, approved: false });
    expect((await run.settled()).failure?.code).toBe("Denied");
    expect(write.inputs).toHaveLength(1);
  });

  test("a workflow is a tool whose input is checked and whose failure is a result", async () => {
    const inputSchema = objectOf({ n: "integer" });
    const fail = child("fail", flow([map("m", ref("input.missing"))]), {}, { when: { equals: [ref("input.n"), 0] } });
    const tool = flow([fail, map("m", { got: ref("input.n") })], {
      name: "lookup",
      description: "Looks up.",
      inputSchema,
    });
    const toolCalls = [{ n: 5 }, { n: "five" }, { n: 0 }].map((input) => ({ name: "lookup", arguments: input }));
    const boss = s.agent([{ toolCalls }, { text: "Done." }], { tools: [tool] });
    expect((await s.client.ask(boss.spec, "Go.")).text).toBe("Done.");
    expect(JSON.parse(boss.requests[0]!.tools[0]!.inputSchemaJson)).toEqual(inputSchema);
    expect(boss.requests[1]!.messages.slice(2)).toMatchObject([
      { content: '{"got":5}', isError: false },
      { content: expect.stringContaining("does not fit"), isError: true },
      { content: expect.stringContaining("nothing at input.missing"), isError: true },
    ]);
  });

  test("a failed child is tried again as a new Run", async () => {
    const agent = s.agent(() => (agent.requests.length === 1 ? { error: { kind: "bad_request" } } : { text: "Done." }));
    const tree = await settledTree(await s.dispatch(flow([child("c", agent.spec, "Go.", retry(1))])));
    expect(tree.map(({ terminalState }) => terminalState)).toEqual(["completed", "failed", "completed"]);
  });

  test("a corrupt child is a failed child, and its sibling goes on", async () => {
    const asking = flow([human("h", "Well?")]);
    const run = await s.dispatch(
      flow([foreach("each", range(2), [child("c", asking, {}, retry(1))], { onItemFailure: "record" })]),
    );
    const [bad, good] = await waitsOf(run, "question", 2);
    const open = await s.store.open(createLogger("silent"));
    const { commits } = await open.storage!.read(bad!.runId, 0);
    await open.storage!.append(
      { tenant: "local", runId: bad!.runId },
      commits.at(-1)!.position,
      Buffer.from("garbage"),
    );
    await open.close();
    await s.client.resume(run.id, { waitId: good!.id, payload: "Fine." });
    const [root] = await settledTree(run);
    expect(root).toMatchObject({ output: [{ error: { code: "OutcomeUnknown" } }, "Fine."], totals: { cost: null } });
    await expect(s.client.status(bad!.runId)).rejects.toThrow(CorruptLog);
  });
});

describe("caps", () => {
  test("three levels of children run, and four are refused", async () => {
    expect((await s.run(nested(flow([map("m", "deep")]), 3))).output).toBe("deep");
    expect(await problemsOf(nested(flow([map("m", "deep")]), 4))).toEqual([expect.stringContaining("3 levels")]);
  });

  test("maxChildren refuses one more by name", async () => {
    const agent = s.agent({ text: "Done." });
    const report = await s.run(
      flow([foreach("each", range(5), [child("c", agent.spec)], { concurrency: 1 })], { limits: { maxChildren: 3 } }),
    );
    expect(report.failure?.message).toContain("limits.maxChildren");
    expect(agent.requests).toHaveLength(3);
  });

  test("children past maxOpenChildren wait their turn", async () => {
    const agent = s.agent(repeatsResult);
    const each = foreach("each", range(7), [child("c", agent.spec, ref("item"))]);
    const run = await s.dispatch(flow([each], { limits: { maxOpenChildren: 2 } }));
    expect((await run.settled()).output).toEqual(range(7).map(String));
    let open = 0;
    const counts = (await run.records()).map(
      ({ type }) => (open += Number(type === "wait_opened") - Number(type === "wait_closed")),
    );
    expect(Math.max(...counts)).toBe(2);
  });
});

describe("a descendant's Waits", () => {
  test("`ask` throws them, and the root's id answers each", async () => {
    const spec = nested(
      flow([human("h", "Which?"), wait("w", "paid")], { output: [ref("steps.h"), ref("steps.w")] }),
      2,
    );
    const askAgain = () => s.client.ask(spec, {}, { idempotencyKey: "descendant" }).catch((error) => error);
    const first = await askAgain();
    expect(first).toBeInstanceOf(RunWaiting);
    expect(first.waits).toMatchObject([{ kind: "question", question: "Which?" }, { kind: "child" }]);
    expect(first.waits[0].runId).not.toBe(first.runId);
    await s.client.resume(first.runId, { payload: "This." });
    expect((await askAgain()).waits[0]).toMatchObject({ kind: "event", event: "paid" });
    await s.client.resume(first.runId, { event: "paid", payload: 5 });
    expect((await askAgain()).output).toEqual(["This.", 5]);
  });

  test("several need their ids, and another tree's id is refused", async () => {
    const spec = flow([foreach("each", ["a", "b"], [child("c", flow([human("h", ref("input"))]), ref("item"))])]);
    const [run, other] = [await s.dispatch(spec), await s.dispatch(spec)];
    const waits = await waitsOf(run, "question", 2);
    await waitsOf(other, "question", 2);
    await expect(s.client.resume(run.id, { payload: "?" })).rejects.toThrow(InvalidArgument);
    await expect(s.client.resume(other.id, { waitId: waits[0]!.id, payload: "?" })).rejects.toThrow(WaitNotFound);
    const answer = () =>
      Promise.all(waits.map(({ id, question }) => s.client.resume(run.id, { waitId: id, payload: `${question}!` })));
    await answer();
    expect((await run.settled()).output).toEqual(["a!", "b!"]);
    await answer();
  });

  test("an event that is sent twice with one key answers one Wait, though its child has settled", async () => {
    const waiter = flow([wait("w", "paid")]);
    const run = await s.dispatch(flow([foreach("each", range(2), [child("c", waiter, {})], { concurrency: 1 })]));
    const [first] = await waitsOf(run, "event");
    const pay = (payload: string) => s.client.resume(run.id, { event: "paid", payload, idempotencyKey: payload });
    await pay("first");
    await until(async () => (await waitsOf(run, "event"))[0]!.id !== first!.id);
    await pay("first");
    await pay("second").catch(() => {});
    expect((await run.settled()).output).toEqual(["first", "second"]);
  });

  test("an early event is kept by the Run that it is sent to, and by no other", async () => {
    const waiter = flow([human("h", "Ready?"), wait("w", "paid")]);
    const run = await s.dispatch(
      flow([child("c", waiter, {}), wait("own", "paid"), map("both", [ref("steps.c"), ref("steps.own")])]),
    );
    const [asked] = await waitsOf(run, "question");
    await s.client.resume(run.id, { event: "paid", payload: "root" });
    await s.client.resume(asked!.runId, { event: "paid", payload: "child" });
    await s.client.resume(run.id, { payload: "Yes." });
    expect((await run.settled()).output).toEqual(["child", "root"]);
  });
});

describe("a deadline over a tree", () => {
  test("stops a grandchild that works, and the root times out", async () => {
    const tree = await settledTree(
      await s.dispatch(nested(s.agent({ stall: true }).spec, 2), { deadlineSeconds: 1.5 }),
    );
    expect(tree.map(({ terminalState }) => terminalState)).toEqual(["timed_out", "timed_out", "timed_out"]);
  });

  test("is not escaped by retrying or tolerating the child", async () => {
    const after = s.tool();
    const steps = [
      child("c", s.agent({ stall: true }).spec, "Go.", { ...retry(3), onFailure: "continue" }),
      call("after", after),
    ];
    expect((await s.run(flow(steps), { deadlineSeconds: 0.5 })).terminalState).toBe("timed_out");
    expect(after.inputs).toEqual([]);
  });

  test("leaves out the time that descendants spend in Waits", async () => {
    const branches = {
      asks: [child("a", nested(flow([human("h", "Well?")]), 1))],
      sleeps: [child("b", flow([sleep("s", 3.2)]))],
    };
    const spec = flow([parallel("both", branches), child("last", s.agent({ text: "Done." }).spec)]);
    const run = await s.dispatch(spec, { deadlineSeconds: 3 });
    await waitsOf(run, "question");
    await run.record("wait_closed");
    await s.client.resume(run.id, { payload: "Yes." });
    expect((await run.settled()).output).toBe("Done.");
  });
});

describe("outputSchema", () => {
  const outputSchema = objectOf({ n: "integer" });

  test("an answer that does not fit is repaired, with the reason", async () => {
    const agent = s.agent([{ text: "Five." }, { text: '{"n":"5"}' }, { text: '```json\n{"n":5}\n```' }], {
      outputSchema,
    });
    expect((await s.client.ask(agent.spec, "Count.")).output).toEqual({ n: 5 });
    expect(agent.requests[0]!.system).toContain('"integer"');
    expect(agent.requests[2]!.messages.at(-1)).toMatchObject({
      role: "user",
      content: expect.stringContaining("integer"),
    });
  });

  test.each([
    [undefined, 3],
    [{ maxOutputRepairs: 0 }, 1],
  ])("with limits %j it fails after %i calls", async (limits, calls) => {
    const agent = s.agent({ text: "Five." }, { outputSchema, limits });
    expect(await s.run(agent.spec)).toMatchObject({ failure: { code: "OutputInvalid" }, output: null });
    expect(agent.requests).toHaveLength(calls);
  });

  test("a Turn that calls a tool is not checked, and a follow-up gets an answer that is", async () => {
    const sent = gate();
    const tool = s.tool(() => sent);
    const agent = s.agent([{ text: "Looking.", ...asks(tool.name) }, { text: '{"n":1}' }, { text: '{"n":2}' }], {
      outputSchema,
      tools: [tool.name],
    });
    const run = await s.dispatch(agent.spec, { input: "Count." });
    await s.client.send(run.id, "And again.", { queue: "followUp" });
    sent.open();
    expect((await run.settled()).output).toEqual({ n: 2 });
    expect(await run.records("output_rejected")).toEqual([]);
  });
});

describe("maxCost", () => {
  const limits = { maxCost: 0.01 };

  test("a model with no price is refused at publish, however far down", async () => {
    const spec = { ...nested(s.agent({}, { model: "unpriced" }).spec, 2), limits };
    expect(await problemsOf(spec)).toEqual([expect.stringContaining("has no price")]);
  });

  test("a call without usage fails the tree, whatever its Steps tolerate", async () => {
    const agent = s.agent({ text: "Done.", usage: null });
    const each = foreach("each", range(5), [child("c", agent.spec, "Go.", retry(2))], {
      concurrency: 1,
      onItemFailure: "skip",
    });
    expect(await s.run(flow([each], { limits }))).toMatchObject({
      failure: { code: "CostUnknown" },
      totals: { cost: null },
    });
    expect(agent.requests).toHaveLength(1);
  });

  test.each([1, 4])("%i Runs at once overshoot by less than a call each", async (concurrency) => {
    const tool = s.tool();
    const agent = s.agent([asks(tool.name), { text: "Done." }], { tools: [tool.name] });
    const each = foreach("each", range(40), [child("c", agent.spec, "Go.", retry(2))], {
      concurrency,
      onItemFailure: "skip",
    });
    const tree = await settledTree(await s.dispatch({ ...nested(flow([each]), 1), limits }));
    expect(tree[0].failure).toEqual({ code: "LimitExceeded", message: expect.stringContaining("limits.maxCost") });
    // Five calls cost the $0.01.
    expect(agent.requests.length).toBeGreaterThanOrEqual(5);
    expect(agent.requests.length).toBeLessThan(5 + concurrency);
    expect(tree.filter(({ lifecycle }) => lifecycle !== "settled")).toEqual([]);
  });

  test("a child's own limit fails only that child", async () => {
    const tool = s.tool();
    const agent = s.agent(asks(tool.name), { tools: [tool.name], limits: { maxCost: 0.004 } });
    const spec = flow([child("c", agent.spec, "Go.", { onFailure: "continue" }), map("why", ref("errors.c.message"))], {
      limits,
    });
    expect(await s.run(spec)).toMatchObject({ output: expect.stringContaining("maxCost"), totals: { cost: "0.004" } });
  });
});

describe("accounts", () => {
  test("a report's totals are the tree's at any childDepth, live and settled", async () => {
    const usage = { input: 2000, cacheRead: 5000, output: 300, reasoning: 50 };
    const leaf = s.agent([{ ...asks("ask_question", { question: "Well?" }), usage }, { text: "Leaf." }], {
      tools: ["ask_question"],
    });
    const middle = s.agent([asks(leaf.name, { task: "Go." }), { text: "Middle." }], {
      tools: ["ask_question"],
      subagents: [leaf.spec],
    });
    const run = await s.dispatch(
      flow([child("first", s.agent({ text: "First." }).spec), child("second", middle.spec)]),
    );
    const check = async (totals: object) => {
      for (const [childDepth, runs] of [1, 3, 4, 4].entries()) {
        const report = await s.client.report(run.id, { childDepth });
        expect(report.totals).toMatchObject(totals);
        expect(treeOf(report)).toHaveLength(runs);
      }
    };
    await waitsOf(run, "question");
    // Two calls at $0.002, and the leaf's: $0.002 in, $0.0005 from the cache and $0.003 out.
    await check({ modelCalls: 3, cost: "0.0095", usage: { input: 4000, cacheRead: 5000, output: 500, reasoning: 50 } });
    await s.client.resume(run.id, { payload: "Yes." });
    const tree = await settledTree(run);
    await check({ modelCalls: 5, cost: "0.0135", usage: { input: 6000, cacheRead: 5000, output: 700, reasoning: 50 } });
    expect(tree.map(({ own }) => own.knownCost)).toEqual(["0", "0.002", "0.004", "0.0075"]);
  });

  test("`usage` and `list` count each Run of a tree once, by filter and by group", async () => {
    const [priced, unpriced] = [s.agent({ text: "Done." }), s.agent({ text: "Done." }, { model: "unpriced" })];
    const batch = flow([foreach("each", range(3), [child("c", priced.spec)])]);
    const scope = { tenant: "billed" };
    const root = await s.run(batch, { scope: { ...scope, principal: "ann", labels: { team: "red" } } });
    await pause(2);
    const alone = await s.run(unpriced.spec, { scope: { ...scope, principal: "bob" } });
    await s.run(priced.spec, { scope: { tenant: "other" } });
    const usage = (filter = {}) => s.client.usage(filter, { scope });

    expect(await usage()).toMatchObject({
      runs: 5,
      modelCalls: 4,
      cost: null,
      knownCost: "0.006",
      usage: { input: 4000 },
      groups: [],
    });
    const tree = { runs: 4, modelCalls: 3, cost: root.totals.cost, usage: root.totals.usage };
    for (const filter of [
      { labels: { team: "red" } },
      { principal: "ann" },
      { threadId: root.runId },
      { until: alone.admitTime },
    ])
      expect(await usage(filter)).toMatchObject(tree);
    expect(await usage({ parentRunId: root.runId })).toMatchObject({ runs: 3, cost: "0.006" });
    expect(await usage({ since: alone.admitTime })).toMatchObject({ runs: 1, cost: null, callsWithoutCost: 1 });
    expect(await usage({ specName: "nobody", groupBy: "day" })).toMatchObject({ runs: 0, cost: "0", groups: [] });

    const groups = async (groupBy: string) =>
      (await usage({ groupBy })).groups.map(({ group, runs, cost }) => [group, runs, cost]);
    expect(await groups("principal")).toEqual([
      ["ann", 4, "0.006"],
      ["bob", 1, null],
    ]);
    expect(await groups("tenant")).toEqual([["billed", 5, null]]);
    expect(await groups("specName")).toEqual([
      [priced.name, 3, "0.006"],
      [unpriced.name, 1, null],
      ["flow", 1, "0"],
    ]);
    expect(await groups("versionHash")).toContainEqual([root.versionHash, 1, "0"]);
    expect((await groups("day"))[0]![0]).toBe(root.admitTime.slice(0, 10));
    await expect(usage({ groupBy: "colour" })).rejects.toThrow(InvalidArgument);

    const listed = async (filter: object, reach = scope) =>
      (await s.client.list(filter, { scope: reach })).runs.map(({ runId }) => runId).sort();
    expect(await listed({ parentRunId: root.runId })).toEqual(root.waits.map(({ childRunId }) => childRunId).sort());
    expect(await listed({ rootsOnly: true })).toEqual([root.runId, alone.runId].sort());
    expect(await listed({ parentRunId: root.runId }, { tenant: "other" })).toEqual([]);
  });
});
