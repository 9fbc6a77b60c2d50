import assert from "node:assert/strict";
import { withDeployment, type Deployment } from "./deployment.js";
import { print, quantile, rounded, timed } from "./figures.js";
import { Load } from "./load.js";
import type { Suite } from "./suite.js";

const FEW = 5000;
const SAMPLES = 300;
const RESTARTS = 5;

/** Gives the ids of some Runs, spread evenly over all that it stores. */
async function fill({ client }: Deployment, count: number): Promise<string[]> {
  const load = await Load.on(client);
  const ids: string[] = [];
  let next = 0;
  const keepAsking = async () => {
    for (let n; (n = next++) < count;) {
      const runId = await load.ask(`stored-${n}`, 1 + (n % 10 === 0 ? 4 : 0));
      if (n % Math.floor(count / SAMPLES / 2) === 0) ids.push(runId);
    }
  };
  await Promise.all(Array.from({ length: 256 }, keepAsking));
  await load.caughtUp();
  return ids;
}

/** The deployments take turns, so that the machine's moods fall on both alike. Prints medians and their ratio. */
async function compare(name: string, count: number, sides: Record<string, (n: number) => Promise<unknown>>) {
  const samples = Object.keys(sides).map((): number[] => []);
  for (let n = 0; n < count; n++)
    for (const [side, call] of Object.values(sides).entries()) samples[side]!.push(await timed(() => call(n)));
  const [base, large] = samples.map((all) => quantile(all, 0.5)) as [number, number];
  const [baseName, largeName] = Object.keys(sides) as [string, string];
  print("runnel", name, {
    [baseName]: rounded(base, 2),
    [largeName]: rounded(large, 2),
    ratio: rounded(large / base, 2),
  });
}

async function measure(few: Deployment, many: Deployment, count: number): Promise<void> {
  const manyIds = await fill(many, count);
  const firstRun = (deployment: Deployment) => async (n: number) => {
    await deployment.start();
    await (await Load.on(deployment.client)).ask(`restart-${n}`, 1);
  };
  const samples = { emptyMs: [] as number[], manyMs: [] as number[] };
  for (let n = 0; n < RESTARTS; n++) {
    for (const [side, deployment] of [
      ["emptyMs", few],
      ["manyMs", many],
    ] as const) {
      await deployment.stop();
      samples[side].push(await timed(() => firstRun(deployment)(n)));
    }
  }
  const [emptyMs, manyMs] = [quantile(samples.emptyMs, 0.5), quantile(samples.manyMs, 0.5)];
  print("runnel", "restart", {
    emptyMs: rounded(emptyMs),
    manyMs: rounded(manyMs),
    ratio: rounded(manyMs / emptyMs, 2),
  });

  const fewIds = await fill(few, FEW);
  // No timed Run may be in a cache, and both sides must be as warm.
  for (const deployment of [few, many]) await deployment.restart();
  const loads = new Map<Deployment, Load>();
  for (const deployment of [few, many]) {
    loads.set(deployment, await Load.on(deployment.client));
    await loads.get(deployment)!.drive({ clients: 4, turns: 5, seconds: 1 });
  }
  const both = (name: string, call: (deployment: Deployment, runId: string, n: number) => Promise<unknown>) =>
    compare(name, SAMPLES, {
      fewMs: (n) => call(few, fewIds[2 * n]!, n),
      manyMs: (n) => call(many, manyIds[2 * n]!, n),
    });
  await both("status", async ({ client }, runId) =>
    assert.equal((await client.status(runId)).terminalState, "completed"),
  );
  await both("list", async ({ client }) => assert.equal((await client.list({ pageSize: 50 })).runs.length, 50));
  await both("list-waiting", async ({ client }) =>
    assert.equal((await client.list({ lifecycle: "waiting" })).runs.length, 0),
  );
  await both("list-failed", async ({ client }) =>
    assert.equal((await client.list({ terminalState: "failed" })).runs.length, 0),
  );
  await both("list-spec", async ({ client }) => assert.equal((await client.list({ specName: "none" })).runs.length, 0));
  await both("list-label", async ({ client }) =>
    assert.equal((await client.list({ labels: { a: "b" } })).runs.length, 0),
  );
  await both("new-run", (deployment, _, n) => loads.get(deployment)!.ask(`new-${n}`, 5));
}

/** Calls and a restart with many Runs stored, against a twin with few. One Run in ten has 5 Turns, and the rest 1. */
export const stored: Suite = {
  cases: ["stored"],
  run: ({ count = 500_000, ...options }) =>
    withDeployment(options, (few) => withDeployment(options, (many) => measure(few, many, count))),
};
