import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { calls, gate, never, sharedDeployment, until, WIRINGS } from "../harness/index.js";
import { upToReply, writeLog } from "./written-log.js";

const LEASE_SECONDS = 2;
const DONE = { text: "Done." };

describe.each(WIRINGS)("%s", (wiring) => {
  const runnel = sharedDeployment(wiring, { leaseSeconds: LEASE_SECONDS });
  const crash = () => runnel.programs.executor.restart();

  /** Runs an agent whose tool hangs the first time, and kills the executor once it has had its effect. */
  async function crashIn(tool, whenDispatched = async (_run) => {}) {
    const agent = runnel.agent([calls(tool), DONE], {
      tools: { [tool]: () => (agent.effects.length === 1 ? never : "again") },
    });
    const run = await agent.dispatch();
    await whenDispatched(run);
    await until(() => agent.effects.length);
    await crash();
    return { agent, run };
  }

  test("a tool that runs for three Lease periods has one effect", async () => {
    const agent = runnel.agent([calls("retry_write"), DONE], {
      tools: { retry_write: () => sleep(3 * LEASE_SECONDS * 1000, "slow") },
    });
    expect(await agent.run()).toMatchObject({ terminalState: "completed", attempts: 1 });
    expect(agent.effects).toHaveLength(1);
    expect(agent.results).toEqual(["slow"]);
  });

  test("a write that was under way in a crash is not repeated, and the model is told that its outcome is unknown", async () => {
    const { agent, run } = await crashIn("write");
    expect(await run.settled()).toMatchObject({
      terminalState: "completed",
      toolCalls: [{ outcome: "unknown", starts: 1 }],
    });
    expect(agent.effects).toHaveLength(1);
    expect(agent.results).toEqual([expect.stringContaining("outcome is unknown")]);
  });

  test("an approved call that was under way in a crash is neither repeated nor asked about again", async () => {
    const { agent, run } = await crashIn("destructive", async (run) => {
      const { waits } = await run.reaches("waiting");
      await runnel.client.resume(run.id, { waitId: waits[0].id, approved: true });
    });
    expect(await run.settled()).toMatchObject({
      terminalState: "completed",
      toolCalls: [{ outcome: "unknown", starts: 1 }],
      waits: [{ outcome: "approved" }],
    });
    expect(agent.effects).toHaveLength(1);
  });

  test.each(["read", "retry_write"])("%s is safe to retry, and runs again with the same call id", async (tool) => {
    const { agent, run } = await crashIn(tool);
    const { toolCalls } = await run.settled();
    expect(toolCalls).toMatchObject([{ outcome: "ok", result: "again", starts: 2 }]);
    expect(agent.effects.map(({ id }) => id)).toEqual([toolCalls[0].id, toolCalls[0].id]);
  });

  test("a call whose onCrash is ask waits for a person", async () => {
    const { agent, run } = await crashIn("ask_write");
    const { waits } = await run.reaches("waiting");
    expect(waits).toMatchObject([{ kind: "crash", call: { name: "ask_write" } }]);
    await runnel.client.resume(run.id, { waitId: waits[0].id, payload: "It went through." });
    expect(await run.settled()).toMatchObject({ terminalState: "completed" });
    expect(agent.effects).toHaveLength(1);
    expect(agent.results).toEqual(["It went through."]);
  });

  test("a log that ends at the final model result settles with no further model call", async () => {
    const agent = runnel.agent({ text: "Something else." });
    const run = await writeLog(runnel, agent, upToReply({ text: "The end." }));
    expect(await run.settled()).toMatchObject({ terminalState: "completed" });
    expect(await runnel.client.answer(run.id)).toMatchObject({ text: "The end." });
    expect(agent.requests).toEqual([]);
  });

  test("after a crash part way through a Turn every call has exactly one result", async () => {
    const agent = runnel.agent([calls(["write", { n: 1 }], ["write", { n: 2 }], ["write", { n: 3 }], "read"), DONE], {
      tools: { write: ({ n }) => (n === 2 ? never : `wrote ${n}`), read: () => "read" },
    });
    const run = await agent.dispatch();
    await until(() => agent.effects.length === 2);
    await crash();
    expect(await run.settled()).toMatchObject({ terminalState: "completed" });
    expect((await run.records("tool_call_finished")).map(({ call }) => call)).toEqual([1, 2, 3, 4]);
    expect(agent.effects.map(({ input }) => input.n)).toEqual([1, 2, 3, undefined]);
    expect(agent.results).toEqual(["wrote 1", expect.stringContaining("unknown"), "wrote 3", "read"]);
  });

  test("a log that ends between two calls goes on with the second", async () => {
    const agent = runnel.agent(DONE, { tools: { write: () => "second" } });
    const toolCalls = [1, 2].map((n) => ({ call: n, name: "write", effect: "write", argumentsJson: `{"n":${n}}` }));
    const run = await writeLog(runnel, agent, [
      ...upToReply({ toolCalls }),
      { toolCallStarted: { call: 1, name: "write", onCrash: "report" } },
      { toolCallFinished: { call: 1, name: "write", outcome: "ok", result: { text: "first" } } },
    ]);
    expect(await run.settled()).toMatchObject({ terminalState: "completed" });
    expect(agent.effects).toMatchObject([{ input: { n: 2 } }]);
    expect(agent.results).toEqual(["first", "second"]);
  });

  test("the request after a crash is byte for byte the one before it", async () => {
    const secondEnded = gate();
    const delta = { reasoning_details: [{ type: "reasoning.text", text: "Hm.", signature: "c2lnbmVk", index: 0 }] };
    const toolCalls = [
      { name: "read", id: "same", arguments: '{ "z": 1.50,\n "a": 9007199254740993 }' },
      { name: "other_read", id: "same" },
    ];
    const agent = runnel.agent(
      [{ text: "Earlier.", reasoning: "First." }, { toolCalls, delta }, ({ tries }) => ({ ...DONE, stall: !tries })],
      {
        instructions: "Be exact.",
        tools: { read: () => secondEnded.then(() => "half \ud83d"), other_read: () => ({ b: 2n ** 63n, a: "\0" }) },
      },
    );
    const earlier = await agent.run({ input: { z: 1, a: "é" } });
    const run = await agent.dispatch({ continues: earlier.runId });
    await run.record("tool_call_finished");
    secondEnded.open();
    await until(() => agent.requests.length === 3);
    await crash();
    const report = await run.settled();
    expect(report.modelCalls.map(({ outcome }) => outcome)).toEqual(["ok", "lost", "ok"]);
    expect(report.totals).toMatchObject({ modelCalls: 3, callsWithoutUsage: 1 });
    expect(agent.requests[2].raw).toContain("c2lnbmVk");
    expect(agent.requests[3].raw).toBe(agent.requests[2].raw);
  });

  test("a Run that kills every executor that takes it fails after a few tries", async () => {
    const agent = runnel.agent(calls("read"), { tools: { read: () => never }, limits: { maxCrashes: 3 } });
    const run = await agent.dispatch();
    for (const tries of [1, 2, 3]) {
      await until(() => agent.effects.length === tries);
      await crash();
    }
    expect(await run.settled()).toMatchObject({
      terminalState: "failed",
      failure: { code: "TooManyCrashes", message: expect.stringContaining("limits.maxCrashes") },
      toolCalls: [{ outcome: "cancelled" }],
    });
    expect(agent.effects).toHaveLength(3);
  });

  test("crashes with progress between them do not add up", async () => {
    const agent = runnel.agent([calls("write"), calls("write"), DONE], {
      tools: { write: () => never },
      limits: { maxCrashes: 2 },
    });
    const run = await agent.dispatch();
    for (const effects of [1, 2]) {
      await until(() => agent.effects.length === effects);
      await crash();
    }
    expect(await run.settled()).toMatchObject({ terminalState: "completed" });
  });

  test("a Run that is woken from 30 Waits does not count as crashing", async () => {
    const agent = runnel.agent(({ turn }) => (turn < 30 ? calls(["sleep", { seconds: 0.02 }]) : DONE), {
      tools: ["sleep"],
    });
    const report = await agent.run();
    expect(report).toMatchObject({ terminalState: "completed", attempts: 31 });
    expect(report.waits.map(({ outcome }) => outcome)).toEqual(Array(30).fill("elapsed"));
  });
});
