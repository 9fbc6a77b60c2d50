import { expect, test } from "vitest";
import { approve, outcomesOf, parked, started } from "../control/observe.js";
import { calls, deploy, never, until, WIRINGS } from "../harness/index.js";
import { isAlive, programsOf } from "./stage.js";

const runs = (code: string) => [calls(["run_code", { code }]), { text: "Done." }];

test.runIf(process.platform === "linux")(
  "programs die with a killed executor, and go on with no call run twice",
  async () => {
    const runnel = await deploy(WIRINGS.at(-1)!, { leaseSeconds: 3, config: { sandbox: { timeoutSeconds: 40 } } });
    const gated = runnel.agent(runs("return [await tools.write(), await tools.destructive({ at: Math.random() })]"), {
      tools: { run_code: undefined, write: () => "written", destructive: () => "refunded" },
    });
    const cut = runnel.agent(runs("return [await tools.read(), await tools.write().catch(({ outcome }) => outcome)]"), {
      tools: { run_code: undefined, read: () => "seen", write: () => never },
    });
    const asleep = runnel.agent(runs("await new Promise((wake) => setTimeout(wake, 39_000))"), { tools: ["run_code"] });

    const gatedRun = await gated.dispatch();
    await parked(gatedRun);
    const [cutRun, asleepRun] = [await cut.dispatch(), await asleep.dispatch()];
    await started(cut, 2);
    const { executor } = runnel.programs;
    const pids = await until(() => programsOf(executor.pid).length === 2 && programsOf(executor.pid));
    await executor.kill();
    await expect.poll(() => pids.filter(isAlive), { timeout: 15_000 }).toEqual([]);
    await executor.start();
    await runnel.client.interrupt(asleepRun.id);

    const cutReport = await cutRun.settled();
    expect(outcomesOf(cutReport)).toEqual(["ok", "ok", "unknown"]);
    expect(cutReport.toolCalls[0].result).toMatchObject({ result: ["seen", "unknown"] });
    expect(cut.effects.map(({ name }) => name)).toEqual(["read", "write"]);

    expect(gated.effects.map(({ name }) => name)).toEqual(["write"]);
    await approve(runnel.client, gatedRun);
    expect((await gatedRun.settled()).toolCalls[0].result).toMatchObject({ result: ["written", "refunded"] });
    expect(gated.effects.map(({ name }) => name)).toEqual(["write", "destructive"]);
    expect(gated.requests).toHaveLength(2);
  },
);
