import { describe, expect, onTestFinished, test } from "vitest";
import { decodeCommit } from "../../core/commit.js";
import { startNatsServer } from "../../platform/servers/nats-server.js";
import { loadSnapshot } from "../../services/scheduler/snapshot.js";
import { calls, collect, deploy, gate, never, SERVICES, until, WIRINGS } from "../harness/index.js";
import { freePort } from "../harness/program.js";
import { scratchFolder } from "../servers/scratch-folder.js";

const DONE = { text: "Done." };
const times = (length, make) => Array.from({ length }, (_, index) => make(index));

/** A second executor, which gets the next Run because the first is the busier. */
async function nextExecutor(runnel) {
  const busy = runnel.agent({ stall: true });
  await busy.dispatch();
  await until(() => busy.requests.length);
  return runnel.addExecutor();
}

/** 100 Runs that keep writing, each with a reader. `disturb` is given what waits for all to get further. */
async function underLoad(runnel, disturb) {
  let last = false;
  const agent = runnel.agent(({ turn }) => (last ? DONE : { ...calls(["write", { turn }]), text: "…", delayMs: 700 }), {
    tools: ["write"],
    limits: { maxTurns: 1000 },
  });
  const ends = new Set();
  const subscribed = new AbortController();
  onTestFinished(() => subscribed.abort());
  const onCommit = ({ runId, data }) => decodeCommit(runId, data).standing.lifecycle === "settled" && ends.add(runId);
  void runnel.storage.tail([0], (commits) => commits.forEach(onCommit), subscribed.signal);
  const runs = await Promise.all(times(100, (n) => agent.dispatch({ input: `Run ${n}` })));
  const streams = Promise.all(runs.map(({ id }) => collect(runnel.client.stream(id))));
  const asked = runnel.client.ask(agent.spec, "Asked.");
  const progress = () => {
    const from = agent.effects.length;
    return until(() => new Set(agent.effects.slice(from).map(({ runId }) => runId)).size === 101);
  };

  await progress();
  await disturb(progress);
  last = true;
  for (const [n, streamed] of (await streams).entries()) {
    expect(streamed.at(-1)).toMatchObject({ type: "run_settled", terminalState: "completed" });
    expect(streamed).toEqual(await runs[n].records());
  }
  expect(await asked).toMatchObject(DONE);
  expect(new Set(agent.effects.map(({ id }) => id)).size).toBe(agent.effects.length);
  await until(() => ends.size === 101);
  const { runs: listed } = await runnel.client.list({ terminalState: "completed", pageSize: 1000 });
  expect(listed).toHaveLength(101);
  const reports = await Promise.all(listed.map(({ runId }) => runnel.client.report(runId)));
  expect(listed.map(({ usage }) => usage)).toEqual(reports.map(({ totals }) => totals.usage));
  return reports;
}

describe.each(WIRINGS)("%s", { timeout: 180_000 }, (wiring) => {
  test("when an executor is killed during a write, another takes over and the tool has run once", async () => {
    const runnel = await deploy(wiring);
    const doomed = await nextExecutor(runnel);
    const agent = runnel.agent([calls("write"), DONE], { tools: { write: () => never } });
    const run = await agent.dispatch();
    expect(await until(() => agent.effects[0])).toMatchObject({ pid: doomed.pid });
    await doomed.kill();
    expect(await run.settled()).toMatchObject({ terminalState: "completed", toolCalls: [{ outcome: "unknown" }] });
    expect(agent.effects).toHaveLength(1);
    expect(new Set((await run.records("attempt_started")).map(({ executor }) => executor)).size).toBe(2);
  });

  test("an executor that is frozen past its Lease changes nothing and starts nothing when it thaws", async () => {
    const runnel = await deploy(wiring, { leaseSeconds: 2 });
    const frozen = await nextExecutor(runnel);
    const [late, finish] = [gate(), gate()];
    const agent = runnel.agent([calls("write", "retry_write"), { ...DONE, stall: finish }], {
      tools: { write: () => late.then(() => "too late"), retry_write: () => "second" },
    });
    const run = await agent.dispatch();
    expect(await until(() => agent.effects[0])).toMatchObject({ pid: frozen.pid });
    frozen.freeze();
    late.open();
    await until(() => agent.requests.length === 2);
    const before = await run.records();

    frozen.thaw();
    await until(async () => (await runnel.executors()) === 2);
    // It has dealt with all that it slept through once it has done a new Run.
    const probe = runnel.agent([calls("read"), DONE], { tools: ["read"] });
    await probe.run();
    expect(probe.effects).toMatchObject([{ pid: frozen.pid }]);
    expect(await run.records()).toEqual(before);
    finish.open();
    expect(await run.settled()).toMatchObject({ terminalState: "completed" });
    expect(agent.effects.map(({ name, pid }) => [name, pid === frozen.pid])).toEqual([
      ["write", true],
      ["retry_write", false],
    ]);
    expect(agent.requests).toHaveLength(2);
    expect(agent.results).toEqual([expect.stringContaining("unknown"), "second"]);
  });

  test.each(["SIGTERM", "SIGKILL"])("100 Runs and their readers outlive a %s of each service", async (signal) => {
    const runnel = await deploy(wiring, { leaseSeconds: 4 });
    const reports = await underLoad(runnel, async (progress) => {
      for (const program of new Set(SERVICES.map((service) => runnel.programs[service]))) {
        expect(await program.kill(signal)).toBe(signal === "SIGTERM" ? 0 : signal);
        await program.start();
        await progress();
      }
    });
    const outcomes = new Set(reports.flatMap(({ toolCalls }) => toolCalls.map(({ outcome }) => outcome)));
    if (signal === "SIGTERM") expect([...outcomes]).toEqual(["ok"]);
  });

  test("100 Runs and their readers outlive a kill of nats-server", async () => {
    const folder = await scratchFolder();
    const options = { dataDir: folder.path, port: await freePort() };
    let nats = await startNatsServer(options);
    onTestFinished(() => nats.stop().then(folder.remove));
    const reports = await underLoad(await deploy(wiring, { nats }), async (progress) => {
      process.kill(nats.pid, "SIGKILL");
      await nats.stop();
      nats = await startNatsServer(options);
      await progress();
    });
    expect(reports.filter(({ attempts }) => attempts > 1)).toEqual([]);
  });

  test("a shutdown lets a write finish, gives up a read, and hands the Runs back", async () => {
    const runnel = await deploy(wiring, { env: { RUNNEL_DRAIN_SECONDS: "0" } });
    const written = gate();
    const writer = runnel.agent([calls("write"), DONE], { tools: { write: () => written } });
    const reader = runnel.agent([calls("read"), DONE], {
      tools: { read: () => (reader.effects.length === 1 ? never : "read") },
      limits: { maxCrashes: 1 },
    });
    const runs = [await writer.dispatch(), await reader.dispatch()];
    await until(() => writer.effects.length && reader.effects.length);
    const ended = runnel.programs.executor.kill("SIGTERM");
    await reader.effects[0].closed;
    written.open("written");
    expect(await ended).toBe(0);
    await runnel.programs.executor.start();
    for (const run of runs) {
      expect(await run.settled()).toMatchObject({ terminalState: "completed", toolCalls: [{ outcome: "ok" }] });
      expect(await run.records("attempt_ended")).toMatchObject([{ reason: "handed_back" }]);
    }
    expect(writer.effects).toHaveLength(1);
  });

  test("the scheduler starts again from its snapshot and the tail", async () => {
    const runnel = await deploy(wiring);
    const { scheduler } = runnel.programs;
    const gated = runnel.agent([calls("destructive"), DONE], { tools: ["destructive"] });
    const sleeper = runnel.agent([calls(["sleep", { seconds: 3 }]), DONE], { tools: ["sleep"] });
    await runnel.agent(DONE).run();
    const first = await gated.dispatch();
    const successor = await gated.dispatch({ continues: first.id });
    const { waits } = await first.reaches("waiting");
    const sleeping = await sleeper.dispatch();
    await sleeping.record("wait_opened");
    await until(async () => (await successor.status()).queuedReason.includes(first.id));

    await scheduler.kill("SIGTERM");
    const saved = (await loadSnapshot(runnel.storage)).rows.map(({ runId }) => runId);
    expect(saved.filter((runId) => runId !== sleeping.id)).toEqual([first.id, successor.id]);
    await scheduler.start();
    // A kill saves nothing, so this Run is only in the tail.
    const later = await gated.dispatch();
    const { waits: laterWaits } = await later.reaches("waiting");
    await scheduler.restart("SIGKILL");

    await until(async () => (await successor.status()).queuedReason.includes(first.id));
    await runnel.client.resume(first.id, { waitId: waits[0].id, approved: true });
    await runnel.client.resume(later.id, { waitId: laterWaits[0].id, approved: true });
    for (const run of [first, successor, sleeping, later])
      expect(await run.settled()).toMatchObject({ terminalState: "completed" });
  });
});

test.runIf(WIRINGS.includes("five processes")).each(["scheduler", "log"])(
  "restarting the %s service disturbs no Run",
  async (service) => {
    const runnel = await deploy("five processes");
    const read = gate();
    const agent = runnel.agent([calls("read"), DONE], { tools: { read: () => read } });
    const run = await agent.dispatch();
    await until(() => agent.effects.length);
    await runnel.programs[service].restart();
    read.open("read");
    expect(await run.settled()).toMatchObject({ terminalState: "completed", attempts: 1 });
    expect(agent.effects).toHaveLength(1);
  },
);
