import { describe, expect, test, vi } from "vitest";
import { LimitExceeded } from "../../core/errors.js";
import { Backlog } from "../../services/gateway/backlog.js";
import { gate, sharedDeployment, until, WIRINGS } from "../harness/index.js";

const CAP = 3;

describe.each(WIRINGS)("a cap on queued Runs, in %s", (wiring) => {
  const runnel = sharedDeployment(wiring, { env: { RUNNEL_MAX_QUEUED_RUNS: String(CAP) }, config: { concurrency: 1 } });

  /** Occupies the one executor, so that what is dispatched next stays queued. */
  async function occupy() {
    const release = gate();
    const run = await runnel.agent([{ text: "Done.", stall: release }]).dispatch({ scope: { tenant: "other" } });
    await run.reaches("running");
    return () => (release.open(), run.settled());
  }

  test("refuses a tenant's next Run, but not a repeat, another tenant, or a Run once there is room", async () => {
    const agent = runnel.agent(() => ({ text: "Done." }));
    const earlier = await agent.dispatch();
    await earlier.settled();
    const release = await occupy();
    const runs = [];
    for (let index = 0; index < CAP; index++) runs.push(await agent.dispatch({ idempotencyKey: `key-${index}` }));

    const refusal = {
      name: "LimitExceeded",
      limit: "queuedRuns",
      message: expect.stringMatching(/3 queued Runs.*RUNNEL_MAX_QUEUED_RUNS/),
    };
    await expect(agent.dispatch({ idempotencyKey: "late" })).rejects.toMatchObject(refusal);
    await expect(runnel.client.ask(agent.spec, "Go.")).rejects.toMatchObject(refusal);
    await expect(runnel.client.send(earlier.id, "More.", { queue: "nextRun" })).rejects.toMatchObject(refusal);
    expect((await agent.dispatch({ idempotencyKey: "key-0" })).id).toBe(runs[0].id);
    await expect(agent.dispatch({ idempotencyKey: "key-0", input: "Else." })).rejects.toMatchObject({
      name: "IdempotencyConflict",
    });
    runs.push(await agent.dispatch({ scope: { tenant: "globex" } }));

    await release();
    await Promise.all(runs.map((run) => run.settled()));
    const late = await until(() => agent.dispatch({ idempotencyKey: "late" }).catch(() => undefined));
    expect(await late.settled()).toMatchObject({ terminalState: "completed" });
  });

  test("holds against a burst", async () => {
    const agent = runnel.agent([{ text: "Done." }]);
    await agent.publish();
    const release = await occupy();
    const burst = await Promise.allSettled(
      Array.from({ length: 50 }, () => agent.dispatch({ scope: { tenant: "burst" } })),
    );
    const admitted = burst.flatMap((result) => (result.status === "fulfilled" ? result.value : []));
    expect(admitted).toHaveLength(CAP);
    await release();
    await Promise.all(admitted.map((run) => run.settled()));
  });

  test("never refuses Runs that come one after another, or a Run's children", async () => {
    const agent = runnel.agent([{ text: "Done." }]);
    for (let index = 0; index < 3 * CAP; index++) await agent.run({ scope: { tenant: "steady" } });
    const each = { id: "each", kind: "foreach", items: Array(4 * CAP).fill("Go.") };
    const steps = [{ ...each, steps: [{ id: "child", kind: "agent", agent: agent.spec, input: { $ref: "item" } }] }];
    const { output } = await runnel.client.ask({ kind: "workflow", name: "batch", steps } as any, {});
    expect(output).toEqual(Array(4 * CAP).fill("Done."));
  });

  test.runIf(wiring === "five processes")(
    "still admits, and is still bounded, while the scheduler is down",
    async () => {
      const agent = runnel.agent([{ text: "Done." }]);
      await agent.publish();
      await runnel.programs.scheduler.kill();
      const runs = [];
      const refusal = await until(() =>
        agent.dispatch({ scope: { tenant: "down" } }).then(
          (run) => void runs.push(run),
          (error) => error,
        ),
      );
      expect(refusal).toBeInstanceOf(LimitExceeded);
      expect(runs.length).toBeGreaterThanOrEqual(CAP);
      expect(runs.length).toBeLessThanOrEqual(2 * CAP);
      await runnel.programs.scheduler.start();
      for (const run of runs) expect(await run.settled()).toMatchObject({ terminalState: "completed" });
    },
  );
});

test("below the cap, an admission does not wait for the scheduler", async () => {
  const scheduler = { backlog: vi.fn(() => new Promise<never>(() => {})) };
  const backlog = new Backlog({ command: async () => ({ stored: true }) } as any, scheduler, 100_000);
  for (let index = 0; index < 5000; index++) await backlog.admit({ scope: { tenant: "acme" } } as any, {} as any);
  expect(scheduler.backlog).toHaveBeenCalledTimes(1);
});
