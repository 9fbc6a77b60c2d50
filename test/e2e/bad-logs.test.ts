import { randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { decodeCommit, FORMAT } from "../../core/commit.js";
import { Commit } from "../../gen/runnel/v1/record.js";
import { calls, collect, gate, sharedDeployment, TENANT, until, WIRINGS } from "../harness/index.js";

const DONE = { text: "Done." };

/** A Commit that would follow `last`, but for its changes. */
function after(last, body, { seq = last.standing.headSeq + 1, ...changes } = {}) {
  const records = [{ seq, timeMs: Date.now(), body }];
  const standing = { ...last.standing, headSeq: seq, lifecycle: "queued" };
  return Commit.encode(
    Commit.create({ ...last, id: randomBytes(8), attempt: 0, standing, records, ...changes }),
  ).finish();
}

const EVENT = { $case: "eventReceived", value: { event: "x" } };
const DAMAGE = [
  ["bytes that are no Commit", () => Buffer.from("not a Commit")],
  ["a gap in seq", (last) => after(last, EVENT, { seq: 99 })],
  ["the result of a call that nobody made", (last) => after(last, { $case: "toolCallFinished", value: { call: 9 } })],
  ["a Commit of an Attempt that never began", (last) => after(last, EVENT, { attempt: 9 })],
  [
    "a cost that is no number",
    (last) => after(last, { $case: "modelCallFinished", value: { turn: 7, outcome: "ok", cost: "free" } }),
  ],
];

describe.each(WIRINGS)("%s", (wiring) => {
  const runnel = sharedDeployment(wiring, { leaseSeconds: 2, config: { concurrency: 2 } });

  async function append(runId, bytesAfter) {
    const last = (await runnel.storage.read(runId, 0)).commits.at(-1);
    const data = bytesAfter(decodeCommit(runId, last.data));
    return runnel.storage.append({ tenant: TENANT, runId }, last.position, data);
  }

  async function expectRefused(runId, name) {
    const { client } = runnel;
    for (const call of ["status", "state", "answer", "thread", "report", "records", "interrupt"])
      await expect(client[call](runId), call).rejects.toMatchObject({ name, message: expect.stringContaining(runId) });
    await expect(collect(client.stream(runId))).rejects.toMatchObject({ name });
    await expect(runnel.agent(DONE).dispatch({ continues: runId })).rejects.toMatchObject({ name });
  }

  /** Both places are free only if no damaged Run keeps one. */
  async function expectOthersToRun() {
    const stall = gate();
    const agent = runnel.agent({ ...DONE, stall });
    const reports = Promise.all([agent.run(), agent.run()]);
    await until(() => agent.requests.length === 2);
    stall.open();
    expect(await reports).toMatchObject(Array(2).fill({ terminalState: "completed" }));
    return agent;
  }

  /** Damages a Run's log while its tool runs. Nothing more may be written to it or done for it. */
  async function damageLiveRun(bytesAfter, name) {
    const written = gate();
    const agent = runnel.agent([calls("write", "write"), DONE], { tools: { write: () => written } });
    const run = await agent.dispatch();
    await until(() => agent.effects.length);
    const reader = collect(runnel.client.stream(run.id)).catch((error) => error);
    const position = await append(run.id, bytesAfter);
    written.open("written");
    await expectRefused(run.id, name);
    const others = await expectOthersToRun();
    expect(await reader).toMatchObject({ name });
    expect((await runnel.storage.read(run.id, position)).commits).toEqual([]);
    expect([agent.requests.length, agent.effects.length]).toEqual([1, 1]);
    return others;
  }

  test.each(DAMAGE)("a log with %s is CorruptLog, is not repaired, and stops no other Run", async (_, bytesAfter) => {
    const others = await damageLiveRun(bytesAfter, "CorruptLog");
    expect((await runnel.client.list({ specName: others.spec.name })).runs).toHaveLength(2);
  });

  test("a Run whose history is corrupt fails and says so", async () => {
    const agent = runnel.agent(DONE);
    const first = await agent.run();
    const second = await agent.run({ continues: first.runId });
    await append(first.runId, () => Buffer.from("not a Commit"));
    expect(await agent.run({ continues: second.runId })).toMatchObject({ failure: { code: "HistoryUnreadable" } });
  });

  test("a damaged Run in the inbox does not hide the others", async () => {
    const agent = runnel.agent(calls("destructive"), { tools: ["destructive"] });
    const [bad, good] = [await agent.dispatch(), await agent.dispatch()];
    await Promise.all([bad.reaches("waiting"), good.reaches("waiting")]);
    await append(bad.id, () => Buffer.from("not a Commit"));
    const { runs } = await runnel.client.list({ wait: "approval" });
    expect(runs.find(({ runId }) => runId === good.id).waits).toHaveLength(1);
  });

  test("a Run that is damaged while it waits holds up neither its parent nor its successor", async () => {
    const gated = runnel.agent([calls("destructive"), DONE], { tools: ["destructive"], description: "Asks." });
    const parent = await runnel
      .agent([calls([gated.spec.name, { task: "Go." }]), DONE], { tools: ["destructive"], subagents: [gated.spec] })
      .dispatch();
    const first = await gated.dispatch();
    const successor = await gated.dispatch({ continues: first.id });
    const { childRunId } = await parent.record("wait_opened");
    await parent.record("descendant_waiting");
    await first.reaches("waiting");
    const stillWaiting = (last) => {
      const standing = { ...last.standing, headSeq: last.standing.headSeq + 1 };
      return after(last, { $case: "toolCallFinished", value: { call: 9 } }, { standing });
    };
    for (const runId of [childRunId, first.id]) await append(runId, stillWaiting);
    expect(await parent.record("run_settled")).toMatchObject({ terminalState: "completed" });
    expect(await successor.record("run_settled")).toMatchObject({ failure: { code: "HistoryUnreadable" } });
  });

  test("a Commit of a newer format is left to a newer process, and stops no other Run", async () => {
    await damageLiveRun((last) => after(last, EVENT, { format: FORMAT + 1 }), "NewerFormat");
    // The read models never answer with less than was acknowledged, which holds up this tenant alone.
    for (const client of [runnel.client, runnel.connect()])
      await expect(client.list()).rejects.toMatchObject({ name: "NewerFormat" });
    const scope = { tenant: "globex" };
    const { runId } = await runnel.agent(DONE).run({ scope });
    expect((await runnel.client.list({ scope })).runs).toMatchObject([{ runId }]);
    expect(await runnel.client.usage({ scope })).toMatchObject({ runs: 1, modelCalls: 1 });
    expect(await runnel.client.erase({ runId }, { scope })).toEqual({ runs: 1 });
  });

  test("the scheduler starts on a store that holds all these", async () => {
    for (const signal of ["SIGKILL", "SIGTERM"]) {
      await runnel.programs.scheduler.restart(signal);
      await expectOthersToRun();
    }
  });
});
