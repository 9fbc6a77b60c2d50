import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { calls, gate, never, sharedDeployment, until, WIRINGS } from "../harness/index.js";

const DONE = { text: "Done." };
const outcomes = (list) => list.map(({ outcome }) => outcome);

describe.each(WIRINGS)("%s", (wiring) => {
  const runnel = sharedDeployment(wiring);

  describe("tool calls", () => {
    test("the model is sent the instructions, its settings and only the tools that the Spec grants", async () => {
      const agent = runnel.agent(DONE, { instructions: "Be brief.", tools: ["bigint"] });
      const model = { name: agent.spec.model, settings: { temperature: 0, seed: 7 } };
      const { runId } = await runnel.client.ask({ ...agent.spec, model }, { order: 1 });
      expect(agent.requests[0].body).toMatchObject({
        temperature: 0,
        seed: 7,
        messages: [
          { role: "system", content: "Be brief." },
          { role: "user", content: '{"order":1}' },
        ],
        tools: [{ function: { name: "bigint", parameters: { properties: { id: { type: "integer" } } } } }],
      });
      expect(await runnel.client.report(runId)).toMatchObject({ systemPrompt: "Be brief.", input: { order: 1 } });
    });

    test("reads run in parallel, and the model sees their results in the order that it asked", async () => {
      const ends = [gate(), gate(), gate()];
      const agent = runnel.agent([calls(...ends.map((_, n) => ["read", { n }])), DONE], {
        tools: { read: ({ n }) => ends[n] },
      });
      const run = await agent.dispatch();
      await until(() => agent.effects.length === 3);
      for (const n of [2, 0, 1]) {
        ends[n].open(`read ${n}`);
        await run.record("tool_call_finished", ({ call }) => call === n + 1);
      }
      await run.settled();
      expect(agent.results).toEqual(["read 0", "read 1", "read 2"]);
    });

    test("a call that is not a read overlaps with no other", async () => {
      const events = [];
      const body = async ({ n }) => (events.push(`+${n}`), await sleep(30), events.push(`-${n}`));
      const wanted = ["read", "write", "undeclared", "read"].map((name, n) => [name, { n }]);
      await runnel.agent([calls(...wanted), DONE], { tools: { read: body, write: body, undeclared: body } }).run();
      expect(events.join(" ")).toBe("+0 -0 +1 -1 +2 -2 +3 -3");
    });

    test("a call is on disk before it starts, and its result before the model is sent it", async () => {
      const seen = [];
      const look = async () => void seen.push((await (await dispatched).records()).slice(-2).map(({ type }) => type));
      const agent = runnel.agent([calls("write"), () => look().then(() => DONE)], { tools: { write: look } });
      const dispatched = agent.dispatch({ scope: { principal: "ann", labels: { plan: "pro" } } });
      const { runId, toolCalls } = await (await dispatched).settled();
      expect(seen).toEqual([
        ["model_call_finished", "tool_call_started"],
        ["tool_call_finished", "model_call_started"],
      ]);
      expect(agent.effects).toMatchObject([
        { runId, id: toolCalls[0].id, scope: { tenant: "acme", principal: "ann", labels: { plan: "pro" } } },
      ]);
    });

    test("a Turn with one tool is two Commits", async () => {
      const commitsOf = async (turns) => {
        const script = ({ turn }) => (turn < turns ? calls(["write", { turn }]) : DONE);
        const { runId } = await runnel.agent(script, { tools: ["write"] }).run();
        return (await runnel.storage.read(runId, 0)).commits.length;
      };
      expect((await commitsOf(6)) - (await commitsOf(1))).toBe(10);
    });

    test.each([
      ["an invented tool", ["launch", {}], /no tool named "launch"/],
      ["a tool that the Spec does not grant", ["write", {}], /no tool named "write"/],
      ["a tool named after a property of every object", ["constructor", {}], /no tool named/],
      ["broken JSON", ["number", '{"id": 1'], /not valid JSON/],
      ["arguments of the wrong type", ["number", { id: "one" }], /do not fit.*id/],
      ["arguments that are no object", ["number", "[1]"], /do not fit/],
    ])("%s is an error result, and the Run goes on", async (_, call, message) => {
      const agent = runnel.agent([calls(call, "read"), DONE], { tools: ["number", "read"] });
      expect(await agent.run()).toMatchObject({
        terminalState: "completed",
        toolCalls: [{ outcome: "rejected", starts: 0 }, { outcome: "ok" }],
      });
      expect(agent.effects).toMatchObject([{ name: "read" }]);
      expect(agent.results).toEqual([expect.stringMatching(message), "ok"]);
    });

    test("calls whose provider ids are empty or repeat each get their own result", async () => {
      const toolCalls = ["", "x", "x"].map((id, n) => ({ id, name: "read", arguments: { n } }));
      const agent = runnel.agent([{ toolCalls }, { toolCalls }, DONE], { tools: { read: ({ n }) => `r${n}` } });
      expect(await agent.run()).toMatchObject({ terminalState: "completed" });
      expect(agent.results).toEqual(["r0", "r1", "r2", "r0", "r1", "r2"]);
    });
  });

  describe("guards", () => {
    const thrice = (call) => (request) => (request.turn < 3 ? calls(call(request.turn)) : DONE);
    const told = (agent) => agent.results.map((result) => /Stop (repeating|calling) it/.test(result));

    test("a model that repeats a call with the same result is told to stop", async () => {
      const agent = runnel.agent(
        thrice(() => "read"),
        { tools: ["read"] },
      );
      await agent.run();
      expect(told(agent)).toEqual([false, false, true]);
    });

    test("a model that polls something that changes is not", async () => {
      const agent = runnel.agent(
        thrice(() => "read"),
        { tools: { read: () => agent.effects.length } },
      );
      await agent.run();
      expect(agent.results).toEqual(["1", "2", "3"]);
    });

    test("a model whose tool fails three times running is told to stop", async () => {
      const write = ({ n }) => Promise.reject(new Error(`No luck ${n}.`));
      const agent = runnel.agent(
        thrice((n) => ["write", { n }]),
        { tools: { write } },
      );
      expect(outcomes((await agent.run()).toolCalls)).toEqual(["error", "error", "error"]);
      expect(told(agent)).toEqual([false, false, true]);
      expect(agent.results[0]).toContain("No luck 0.");
    });

    test("a reply that the token limit cut is not passed off as an answer", async () => {
      const { runId, failure } = await runnel.agent({ text: "The total is 12", finishReason: "length" }).run();
      expect(failure.code).toBe("OutputTruncated");
      expect(await runnel.client.answer(runId)).toMatchObject({ finished: false, text: "", work: [{ partial: true }] });
    });

    test("no call of a cut reply runs, not even one that looks whole", async () => {
      const cut = { ...calls(["write", { n: 1 }], ["write", '{"n": 2']), finishReason: "length" };
      const agent = runnel.agent([cut, DONE], { tools: ["write"] });
      expect(await agent.run()).toMatchObject({ terminalState: "completed" });
      expect(agent.effects).toEqual([]);
      expect(agent.results).toEqual(Array(2).fill(expect.stringContaining("cut off")));
    });

    test("a filtered reply fails the Run", async () => {
      const { failure } = await runnel.agent({ text: "Well", finishReason: "content_filter" }).run();
      expect(failure.code).toBe("ModelRefused");
    });
  });

  describe("retries", () => {
    const limits = { retryBackoffSeconds: 0.01, maxModelRetries: 2 };
    const once = (first) => (request) => (request.tries === 0 ? first : DONE);

    test.each([
      ["a 503", { error: { status: 503 } }, "ModelUnavailable"],
      ["a 429", { error: { status: 429 } }, "ModelRateLimited"],
      ["a cut stream", { text: "Never mind", ...calls("write"), cut: true }, "ModelStreamBroken"],
    ])("%s is recorded and tried again with the same request", async (_, turn, code) => {
      const agent = runnel.agent(once(turn), { limits, tools: ["write"] });
      const report = await agent.run();
      expect(report.modelCalls).toMatchObject([
        { turn: 1, outcome: "failed", failure: { code }, usage: null },
        { turn: 1, outcome: "ok" },
      ]);
      expect(await runnel.client.answer(report.runId)).toMatchObject({ ...DONE, work: [] });
      expect(agent.effects).toEqual([]);
    });

    test("Retry-After is kept to, and the Run holds no executor meanwhile", async () => {
      const agent = runnel.agent(once({ error: { status: 429, headers: { "retry-after": "1" } } }), { limits });
      const run = await agent.dispatch();
      const { totals } = await run.settled();
      expect(agent.requests[1].timeMs - agent.requests[0].timeMs).toBeGreaterThanOrEqual(1000);
      expect(await run.records("attempt_ended")).toMatchObject([{ reason: "parked" }]);
      expect(totals.latency.waitingMs).toBeGreaterThanOrEqual(1000);
    });

    test("a Run that is backing off says so, and its deadline still holds", async () => {
      const agent = runnel.agent({ error: { status: 429, headers: { "retry-after": "600" } } });
      const [patient, hurried] = [await agent.dispatch(), await agent.dispatch({ deadlineSeconds: 0.5 })];
      await until(async () => (await patient.status()).queuedReason?.includes("tried again at"));
      expect(await hurried.settled()).toMatchObject({ terminalState: "timed_out" });
    });

    test("back-off doubles, and the Run fails with the last error once its retries are spent", async () => {
      const agent = runnel.agent(
        { error: { status: 500, message: "On fire." } },
        { limits: { ...limits, retryBackoffSeconds: 0.1 } },
      );
      const run = await agent.dispatch();
      expect((await run.settled()).failure).toEqual({
        code: "ModelUnavailable",
        message: expect.stringContaining("On fire."),
      });
      const [first, second] = (await run.records("model_call_finished")).map((r) => r.retryTimeMs - Date.parse(r.time));
      expect([first >= 50 && first <= 100, second >= 100 && second <= 200]).toEqual([true, true]);
      expect(agent.requests).toHaveLength(3);
    });

    test.each([
      [{ status: 400 }, "ModelRejectedRequest"],
      [{ status: 401 }, "ModelUnauthorized"],
      [{ status: 429, code: "insufficient_quota" }, "ModelQuotaExhausted"],
      [{ status: 400, code: "context_length_exceeded" }, "ContextOverflow"],
    ])("%j is not tried again", async (error, code) => {
      const agent = runnel.agent({ error }, { limits });
      expect(await agent.run()).toMatchObject({ terminalState: "failed", failure: { code } });
      expect(agent.requests).toHaveLength(1);
    });

    test("a stream that goes silent is hung up on, and tried again", async () => {
      const agent = runnel.agent(once({ text: "Hm", stall: true }), { limits: { ...limits, modelIdleSeconds: 1 } });
      const { terminalState, modelCalls } = await agent.run();
      expect([terminalState, modelCalls[0].failure.code]).toEqual(["completed", "ModelIdle"]);
      await agent.requests[0].closed;
    });

    test("a slow stream that keeps coming is not idle", async () => {
      const agent = runnel.agent({ text: Array(25).fill("."), delayMs: 100 }, { limits: { modelIdleSeconds: 2 } });
      expect(outcomes((await agent.run()).modelCalls)).toEqual(["ok"]);
    });
  });

  describe("limits", () => {
    test("maxTurns fails a Run that keeps calling tools, and every call has its result", async () => {
      const agent = runnel.agent(({ turn }) => calls(["read", { turn }]), { tools: ["read"], limits: { maxTurns: 3 } });
      const report = await agent.run();
      expect(report.failure).toEqual({ code: "LimitExceeded", message: expect.stringContaining("limits.maxTurns") });
      expect(outcomes(report.toolCalls)).toEqual(["ok", "ok", "ok"]);
      expect(agent.requests).toHaveLength(3);
    });

    test("a deadline hangs up on the model and keeps its words so far", async () => {
      const agent = runnel.agent({ text: "So far", stall: true });
      const report = await agent.run({ deadlineSeconds: 1.5 });
      expect(report).toMatchObject({
        terminalState: "timed_out",
        stopReason: expect.stringContaining("deadlineSeconds"),
        modelCalls: [{ outcome: "cancelled", text: "So far" }],
      });
      await agent.requests[0].closed;
    });

    test("a deadline lets a write finish, and starts nothing after it", async () => {
      const written = gate();
      const agent = runnel.agent(calls("write", "read"), { tools: { write: () => written, read: undefined } });
      const run = await agent.dispatch({ deadlineSeconds: 1.5 });
      await run.reaches("stopping");
      written.open("written");
      const report = await run.settled();
      expect([report.terminalState, ...outcomes(report.toolCalls)]).toEqual(["timed_out", "ok", "cancelled"]);
      expect(agent.effects).toHaveLength(1);
    });

    test("maxRunningSeconds ends a Run whose tool hangs and ignores its signal", async () => {
      const limits = { maxRunningSeconds: 0.5, stopGraceSeconds: 0.1 };
      const agent = runnel.agent([calls("deaf_read"), DONE], { tools: { deaf_read: () => never }, limits });
      const report = await agent.run();
      expect(report).toMatchObject({
        terminalState: "timed_out",
        stopReason: expect.stringContaining("limits.maxRunningSeconds"),
      });
      const next = runnel.agent(DONE);
      expect(await next.run({ continues: report.runId })).toMatchObject({ terminalState: "completed" });
    });

    test("a Run that no executor can take says why, and is abandoned after maxQueueSeconds", async () => {
      const dispatch = async (limits) => {
        const spec = { name: "unserved", model: "any", tools: ["absent"], limits };
        const version = await runnel.client.publish(spec, { context: { tools: ["absent"] } });
        return runnel.run((await runnel.client.dispatch(version)).runId);
      };
      const queued = await dispatch({});
      await until(async () => (await queued.status()).queuedReason.includes("the tool absent"));
      expect(await (await dispatch({ maxQueueSeconds: 0.1 })).settled()).toMatchObject({
        terminalState: "abandoned",
        stopReason: expect.stringContaining("limits.maxQueueSeconds"),
      });
    });
  });
});
