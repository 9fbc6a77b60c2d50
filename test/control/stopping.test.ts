import { describe, expect, test } from "vitest";
import { decodeCommit } from "../../core/commit.js";
import { calls, gate, never, sharedDeployment, until, WIRINGS, type Run } from "../harness/index.js";
import { harmless, outcomesOf, started } from "./observe.js";

const DONE = { text: "Done." };

/** Each step is something outside the runtime that answers, and each leads to exactly one Commit. */
const STEPPED_TURNS = [
  {
    shape: "in order",
    tools: ["write", "read", "interruptible_write"],
    steps: ["clear 0", "tool 0", "clear 1", "tool 1", "clear 2", "tool 2"],
  },
  {
    shape: "in parallel",
    tools: ["read", "uninterruptible_read", "other_read"],
    steps: ["clear 0", "clear 1", "clear 2", "tool 1", "tool 2", "tool 0"],
  },
];

describe.each(WIRINGS)("stopping on %s", (wiring) => {
  const runnel = sharedDeployment(wiring, { policy: true });

  /** Takes a Run through its first `count` steps and leaves it there. */
  async function stepped(tools: string[], steps: string[], count: number) {
    const gates = Object.fromEntries(steps.map((step) => [step, gate()]));
    const after = <Value>(step: string, value: Value) => gates[step].then(() => value);
    const earlier = await runnel.agent(() => after("predecessor", DONE)).dispatch();
    const asking = calls(...tools.map((name, index): [string, object] => [name, { index }]));
    const agent = runnel.agent(({ turn }) => (turn === 1 ? after("model 1", asking) : after("model 2", DONE)), {
      tools: Object.fromEntries(tools.map((name) => [name, ({ index }) => after(`tool ${index}`, "ok")])),
      policy: {
        checkRun: () => after("clear Run", "allow" as const),
        checkCall: ({ call }) => after(`clear ${(call.arguments as any).index}`, "allow" as const),
      },
    });
    const run = await agent.dispatch({ continues: earlier.id });
    for (const [done, step] of steps.slice(0, count).entries()) {
      gates[step].open();
      await until(async () => (await commitEndsOf(run)).length > done + 1);
    }
    // A stop must wait for neither the model nor the policy, so those stay silent.
    const letFinish = () =>
      steps.filter((step) => /^(predecessor|tool)/.test(step)).forEach((step) => gates[step].open());
    return { agent, run, letFinish };
  }

  async function commitEndsOf({ id }: Run): Promise<number[]> {
    const { commits } = await runnel.storage.read(id, 0);
    return commits.map(({ data }) => decodeCommit(id, data).standing.headSeq);
  }

  test.each(STEPPED_TURNS)(
    "an interrupt after each Commit of a Turn of three calls $shape leaves a Thread that the provider accepts",
    async ({ tools, steps: ofCalls }) => {
      const steps = ["predecessor", "clear Run", "model 1", ...ofCalls, "model 2"];
      const whole = await stepped(tools, steps, steps.length);
      expect(outcomesOf(await whole.run.settled())).toEqual(["ok", "ok", "ok"]);

      const interruptAfter = async (count: number) => {
        const { agent, run, letFinish } = await stepped(tools, steps, count);
        await runnel.client.interrupt(run.id);
        letFinish();
        const report = await run.settled();
        expect(report.terminalState).toBe("interrupted");
        const records = await run.records();
        const stop = records.findIndex(({ type }) => type === "stop_requested");
        expect(records.slice(stop).filter(({ type }) => type.endsWith("_started"))).toEqual([]);

        // The provider refuses a history whose calls and results do not pair up.
        const next = runnel.agent(DONE);
        expect((await next.run({ continues: run.id })).terminalState).toBe("completed");
        expect(next.results).toHaveLength(count > steps.indexOf("model 1") ? 3 : 0);
        for (const { id, name, outcome, starts } of report.toolCalls) {
          expect(agent.effects.filter((effect) => effect.id === id).length).toBeLessThanOrEqual(starts);
          if (starts === 0) expect(outcome).toBe("cancelled");
          else if (name.endsWith("write")) expect(outcome).not.toBe("cancelled");
        }
        return records[stop - 1].seq;
      };
      const places = await Promise.all(steps.map((_, count) => interruptAfter(count)));
      expect(places).toEqual((await commitEndsOf(whole.run)).slice(0, -1));
    },
  );

  test("an interrupt closes the provider's connection, and the Thread keeps the words so far as partial", async () => {
    const tokens = Array.from({ length: 50 }, (_, index) => `word${index} `);
    const agent = runnel.agent([{ text: tokens, stall: true }, DONE]);
    const run = await agent.dispatch();
    let seen = "";
    for await (const event of runnel.client.watch(run.id)) {
      if (event.type === "delta" && (seen += event.text) === tokens.join(""))
        await runnel.client.interrupt(run.id, { reason: "Enough.", by: "reader" });
    }
    await agent.requests[0].closed;
    expect(await run.settled()).toMatchObject({
      terminalState: "interrupted",
      stopReason: "Enough.",
      stoppedBy: "reader",
      modelCalls: [{ outcome: "cancelled", text: seen }],
    });
    expect(await runnel.client.answer(run.id)).toMatchObject({ finished: false, text: "" });

    const next = await agent.run({ continues: run.id });
    expect(agent.requests[1].messages[1]).toMatchObject({ role: "assistant", content: tokens.join("") });
    expect((await runnel.client.thread(next.runId)).messages.filter(({ role }) => role === "assistant")).toMatchObject([
      { content: tokens.join(""), partial: true },
      { content: "Done.", partial: false },
    ]);
  });

  test("an interrupt drops a half-made call, and leaves no empty message in the Thread", async () => {
    const agent = runnel.agent({ ...calls(["write", '{"amount": 1']), stall: true }, { tools: ["write"] });
    const run = await agent.dispatch();
    await until(() => agent.requests.length);
    await runnel.client.interrupt(run.id);
    expect((await run.settled()).toolCalls).toEqual([]);
    expect((await runnel.client.thread(run.id)).messages).toMatchObject([{ role: "user" }]);
  });

  test("an interrupt during a back-off settles the Run at once", async () => {
    const agent = runnel.agent({ error: { status: 429, headers: { "retry-after": "3600" } } });
    const run = await agent.dispatch();
    await run.record("attempt_ended");
    await runnel.client.interrupt(run.id);
    expect((await run.status()).terminalState).toBe("interrupted");
    expect(agent.requests).toHaveLength(1);
  });

  test("a second interrupt, and one to a Run that has settled, change nothing", async () => {
    const writing = gate();
    const agent = runnel.agent([calls("write"), DONE], { tools: { write: () => writing } });
    const run = await agent.dispatch();
    await started(agent);
    await runnel.client.interrupt(run.id, { reason: "first" });
    const again = ({ id }: Run) => runnel.client.interrupt(id, { reason: "second" });
    expect(await harmless(run, () => again(run))).toBe("ok");
    writing.open();
    expect((await run.settled()).stopReason).toBe("first");

    const completed = runnel.run((await agent.run()).runId);
    for (const settled of [run, completed]) expect(await harmless(settled, () => again(settled))).toBe("ok");
  });

  const STOPS = [
    { stop: "an interrupt", terminalState: "interrupted" },
    { stop: "a deadline", terminalState: "timed_out", deadlineSeconds: 3 },
    { stop: "the limit on running time", terminalState: "timed_out", maxRunningSeconds: 3 },
  ];

  describe.concurrent.each(STOPS)("$stop", ({ terminalState, deadlineSeconds, maxRunningSeconds }) => {
    /** A Run that is stopped while its first call is running. */
    async function stoppedIn(name: string, body: () => unknown, limits = {}) {
      const agent = runnel.agent([calls(name, "retry_write"), DONE], {
        tools: { [name]: body, retry_write: undefined },
        limits: { maxRunningSeconds, ...limits },
      });
      const run = await agent.dispatch({ deadlineSeconds });
      await started(agent);
      if (terminalState === "interrupted") await runnel.client.interrupt(run.id);
      await run.record("stop_requested");
      return { agent, run };
    }

    test.each([
      ["read", "cancelled"],
      ["interruptible_write", "unknown"],
    ])("cancels %s, whose outcome is then %s", async (name, outcome) => {
      const { agent, run } = await stoppedIn(name, () => never, { stopGraceSeconds: 3600 });
      await agent.effects[0].closed;
      const report = await run.settled();
      expect([report.terminalState, ...outcomesOf(report)]).toEqual([terminalState, outcome, "cancelled"]);
      expect(agent.effects).toHaveLength(1);
    });

    test.each(["write", "uninterruptible_read"])(
      "lets %s finish, keeps its result and starts no more",
      async (name) => {
        const result = gate<string>();
        const { agent, run } = await stoppedIn(name, () => result, { stopGraceSeconds: 0 });
        expect((await run.status()).lifecycle).toBe("stopping");
        result.open("finished");
        expect(await run.settled()).toMatchObject({
          terminalState,
          toolCalls: [{ outcome: "ok", result: "finished" }, { outcome: "cancelled" }],
        });
        expect([agent.effects.length, agent.requests.length]).toEqual([1, 1]);
      },
    );

    test.each([
      ["deaf_read", "stopGraceSeconds", "cancelled"],
      ["write", "finishGraceSeconds", "unknown"],
    ])("settles without a hung %s after %s, and its late result changes nothing", async (name, grace, outcome) => {
      const result = gate<string>();
      const limits = { stopGraceSeconds: 3600, finishGraceSeconds: 3600, [grace]: 0.3 };
      const { agent, run } = await stoppedIn(name, () => result, limits);
      const report = await run.settled();
      expect([report.terminalState, ...outcomesOf(report)]).toEqual([terminalState, outcome, "cancelled"]);
      const [stop] = await run.records("stop_requested");
      expect(Date.parse(report.settleTime!) - Date.parse(stop.time)).toBeGreaterThanOrEqual(300);

      const lateResult = async () => {
        result.open("late");
        await agent.effects[0].closed;
        // The executor has had the result by the time that it has run something else.
        await runnel.agent(DONE).run();
      };
      expect(await harmless(run, lateResult)).toBe("ok");
    });
  });
});
