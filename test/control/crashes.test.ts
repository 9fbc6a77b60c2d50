import { describe, expect, test } from "vitest";
import { calls, deploy, never, until, WIRINGS } from "../harness/index.js";
import { approve, harmless, outcomesOf, parked, started } from "./observe.js";

const DONE = { text: "Done." };
const leaseSeconds = 3;

describe.each(WIRINGS)("control across crashes on %s", (wiring) => {
  test("an approval first seen as the executor is killed keeps its id, and costs no further model call", async () => {
    const runnel = await deploy(wiring, { leaseSeconds });
    // One Run is parked by the Commit that opens its Wait. The other is still held, for a read.
    const alone = runnel.agent([calls("destructive"), DONE], { tools: ["destructive"] });
    const busy = runnel.agent([calls("read", "destructive"), DONE], {
      tools: { read: () => (busy.effects.length === 1 ? never : "ok"), destructive: undefined },
    });
    const runs = [await busy.dispatch()];
    await started(busy);
    runs.push(await alone.dispatch());
    const seen = await Promise.all(runs.map((run) => run.record("wait_opened")));
    await runnel.programs.executor.restart();

    for (const [index, agent] of [busy, alone].entries()) {
      const { waitId } = seen[index];
      await runnel.client.resume(runs[index].id, { waitId, approved: true });
      expect(await runs[index].settled()).toMatchObject({ terminalState: "completed", waits: [{ id: waitId }] });
      expect(agent.effects.filter(({ name }) => name === "destructive")).toHaveLength(1);
      expect(agent.requests).toHaveLength(2);
    }
  });

  test('a call with onCrash "ask" waits for a person, who can rerun it, give its result, give up or stop', async () => {
    const runnel = await deploy(wiring, { leaseSeconds });
    const begun = async (limits = {}) => {
      const ask_write = () => (agent.effects.length === 1 ? never : "second try");
      const agent = runnel.agent([calls(["ask_write", { order: 1 }]), DONE], { tools: { ask_write }, limits });
      const run = await agent.dispatch();
      await started(agent);
      return { agent, run };
    };
    const all = await Promise.all([begun(), begun(), begun(), begun(), begun({ maxWaitSeconds: 0.5 })]);
    const [rerun, told, givenUp, stopped, ignored] = all;
    await runnel.programs.executor.restart();

    const [wait] = await parked(rerun.run);
    expect(wait).toMatchObject({ kind: "crash", call: { id: rerun.agent.effects[0].id, arguments: { order: 1 } } });
    const inbox = await runnel.client.list({ wait: "crash", specName: rerun.agent.spec.name });
    expect(inbox.runs).toMatchObject([{ waits: [wait] }]);
    for (const decision of [{ approved: true }, { waitId: wait.id }, { waitId: wait.id, approved: true, payload: 1 }])
      expect(await harmless(rerun.run, () => runnel.client.resume(rerun.run.id, decision))).toBe("InvalidArgument");

    const decide = async ({ run }: typeof rerun, decision: object) =>
      runnel.client.resume(run.id, { waitId: (await parked(run))[0].id, ...decision });
    await decide(rerun, { approved: true });
    await decide(told, { payload: "it went through" });
    await decide(givenUp, { approved: false });
    await parked(stopped.run);
    await runnel.client.interrupt(stopped.run.id);

    const unknown = { outcome: "unknown", starts: 1, result: expect.stringContaining("outcome is unknown") };
    expect(await Promise.all(all.map(({ run }) => run.settled()))).toMatchObject([
      { terminalState: "completed", toolCalls: [{ outcome: "ok", starts: 2, result: "second try" }] },
      { terminalState: "completed", toolCalls: [{ outcome: "ok", starts: 1, result: "it went through" }] },
      { terminalState: "completed", toolCalls: [unknown] },
      { terminalState: "interrupted", toolCalls: [unknown] },
      { terminalState: "abandoned", toolCalls: [unknown] },
    ]);
    expect(rerun.agent.effects.map(({ id }) => id)).toEqual([wait.call.id, wait.call.id]);
    expect([told, givenUp, stopped, ignored].map(({ agent }) => agent.effects.length)).toEqual([1, 1, 1, 1]);
  });

  test("an approval does not hold for a tool whose definition has changed since it was asked for", async () => {
    const runnel = await deploy(wiring, { leaseSeconds });
    const agent = runnel.agent([calls("destructive"), DONE], { tools: ["destructive"] });
    const behind = runnel.agent([calls(["ask_question", { question: "Sure?" }], "destructive"), DONE], {
      tools: ["ask_question", "destructive"],
    });
    const [run, approvedBefore] = [await agent.dispatch(), await behind.dispatch()];
    const [[old], [question, approval]] = [await parked(run), await parked(approvedBefore)];
    await runnel.client.resume(approvedBefore.id, { waitId: approval.id, approved: true });
    await parked(approvedBefore);

    runnel.programs.executor.env.HARNESS_TOOL_NOTE = " It now also closes the account.";
    await runnel.programs.executor.restart("SIGTERM");
    const approveOld = () => runnel.client.resume(run.id, { waitId: old.id, approved: true });
    await approveOld();
    await runnel.client.resume(approvedBefore.id, { waitId: question.id, payload: "Yes." });
    expect(await parked(run)).toMatchObject([{ kind: "approval", call: old.call }]);
    expect(await parked(approvedBefore)).toMatchObject([{ kind: "approval", call: approval.call }]);
    expect(await harmless(run, approveOld)).toBe("ok");
    expect([...agent.effects, ...behind.effects]).toEqual([]);

    await approve(runnel.client, run);
    expect(outcomesOf(await run.settled())).toEqual(["ok"]);
    expect([agent.effects.length, agent.requests.length]).toEqual([1, 2]);
  });

  test("Waits end on time, and stops complete, across a restart of the scheduler and the executor", async () => {
    const runnel = await deploy(wiring, { leaseSeconds });
    const tools = { sleep: undefined, destructive: undefined, write: () => never };
    const writer = runnel.agent([calls("write"), DONE], { tools });
    const stopping = await writer.dispatch();
    await started(writer);
    await runnel.client.interrupt(stopping.id);
    const sleeping = await runnel.agent([calls(["sleep", { seconds: 1 }]), DONE], { tools }).dispatch();
    const expiring = await runnel.agent(calls("destructive"), { tools, limits: { maxWaitSeconds: 1 } }).dispatch();
    const [, { untilTimeMs }] = await Promise.all([sleeping, expiring].map((run) => run.record("wait_opened")));

    const programs = [...new Set([runnel.programs.scheduler, runnel.programs.executor])];
    await Promise.all(programs.map((program) => program.kill()));
    await until(() => Date.now() > untilTimeMs);
    await Promise.all(programs.map((program) => program.start()));
    expect(await Promise.all([sleeping, expiring, stopping].map((run) => run.settled()))).toMatchObject([
      { terminalState: "completed" },
      { terminalState: "abandoned" },
      { terminalState: "interrupted", toolCalls: [{ outcome: "unknown" }] },
    ]);
  });
});

test.runIf(WIRINGS.includes("five processes"))(
  "a late approval is refused even while no timer is running",
  async () => {
    const runnel = await deploy("five processes");
    const agent = runnel.agent(calls("destructive"), { tools: ["destructive"], limits: { maxWaitSeconds: 1 } });
    const run = await agent.dispatch();
    const { waitId, untilTimeMs } = await run.record("wait_opened");
    await runnel.programs.scheduler.kill();
    await until(() => Date.now() > untilTimeMs);
    const late = runnel.client.resume(run.id, { waitId, approved: true });
    await expect(late).rejects.toMatchObject({ name: "SuspensionExpired" });
    expect(await run.settled()).toMatchObject({ terminalState: "abandoned", toolCalls: [{ starts: 0 }] });
  },
);
