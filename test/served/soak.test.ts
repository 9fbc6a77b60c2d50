// Too slow for CI. Run it with `SOAK=1 npm test -- test/served/soak.test.ts`.
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFailed, onTestFinished, test } from "vitest";
import { Cluster, SERVICES } from "../chaos/cluster.js";
import { CLI, deploy, Program, until } from "../harness/index.js";
import { caller, counted } from "./servers.js";

describe.runIf(process.env.SOAK)("served tools", { timeout: 600_000 }, () => {
  test("a rolling restart of two of each service fails no Run, and delivers each write once", async () => {
    const cluster = new Cluster(1);
    onTestFinished(() => cluster.close());
    onTestFailed(() => console.error(cluster.output));
    await cluster.start();
    const write = counted(({ ms }) => sleep(ms, "Written."));
    for (const capacity of [4, 8]) await cluster.connect().serveTools([write], { capacity });
    const client = cluster.connect({ scope: { tenant: "acme" } });
    const each = [{ id: "write", kind: "tool", tool: write.name, input: { ms: { $ref: "item" } } }];
    const steps = [{ id: "all", kind: "foreach", items: { $ref: "input" }, concurrency: 2, steps: each }];
    const version = await client.publish(JSON.stringify({ kind: "workflow", name: "writes", steps }));

    let [runs, restarting] = [0, true];
    const load = Array.from({ length: 10 }, async (_, index) => {
      // One caller's write outlasts a gateway's drain.
      for (; restarting; runs++) await client.ask(version, [0, 20, index === 0 ? 8000 : 200]);
    });
    const restart = async () => {
      for (const name of SERVICES.flatMap((service) => cluster.named(service))) {
        expect(await (cluster.parts.get(name) as Program).kill("SIGTERM")).toBe(0);
        await cluster.revive(name);
        await cluster.ready(name);
      }
      restarting = false;
    };
    await Promise.all([restart(), ...load]);
    expect(runs).toBeGreaterThan(10);
    expect(write.starts).toHaveLength(3 * runs);
    expect(new Set(write.starts.map(({ id }) => id)).size).toBe(3 * runs);
    console.log(`${runs} Runs`);
  });

  test("a server that freezes mid-call is given up, and `onCrash` applies", async () => {
    const runnel = await deploy("one process");
    const source = `import { connect, tool } from "${new URL("../sdk/index.js", `file://${CLI}`)}";
      const run = () => new Promise(() => console.log("called"));
      await connect("${runnel.address}", { key: "${runnel.key}" }).serveTools([tool({ name: "hang", description: "Hangs.", effect: "write", run })]);
      console.log("ready");`;
    const server = new Program(["--input-type=module", "-e", source]);
    onTestFinished(async () => void (await server.kill()));
    await server.start(/ready/);
    const run = await caller(runnel, { name: "hang" }).dispatch();
    await until(() => server.output.includes("called"));
    server.freeze();
    await run.reaches("settled");
    expect((await run.settled()).toolCalls).toMatchObject([{ outcome: "unknown", starts: 1 }]);
  });
});
