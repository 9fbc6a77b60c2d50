import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client, Lifecycle } from "runnel-runtime";
import { withDeployment, type Deployment } from "./deployment.js";
import { print, quantile, rounded } from "./figures.js";
import { Load, type Timing } from "./load.js";
import { approvalToStartMs, REFUNDER } from "./refund.js";
import type { Suite, SuiteOptions } from "./suite.js";

const DISPATCHERS = 256;
const ROUNDS = 10;
const POLL_MS = 250;

/** `share` is of the suite's seconds, for each round on each deployment. */
const SPEEDS = {
  throughput: { clients: 256, share: 1 / 4, unit: "runsPerS", of: ({ runsPerS }: Timing) => runsPerS },
  latency: { clients: 1, share: 1 / 8, unit: "p50Ms", of: ({ latenciesMs }: Timing) => quantile(latenciesMs, 0.5) },
};

const mean = (values: number[]): number => values.reduce((sum, value) => sum + value, 0) / values.length;

/** Resolves once every one of them waits for its approval. */
async function parkRuns(client: Client, count: number): Promise<string[]> {
  const version = await client.publish(REFUNDER);
  const runIds: string[] = [];
  let next = 0;
  const keepDispatching = async (): Promise<void> => {
    while (next < count) runIds.push((await client.dispatch(version, { input: `order-${next++}` })).runId);
  };
  await Promise.all(Array.from({ length: DISPATCHERS }, keepDispatching));
  const any = async (lifecycle: Lifecycle) =>
    (await client.list({ specName: REFUNDER.name, lifecycle, pageSize: 1 })).runs.length > 0;
  while ((await any("queued")) || (await any("running"))) await sleep(POLL_MS);
  assert(!(await any("settled")), "a Run settled without its approval");
  return runIds;
}

/** Rounds alternate between the two, so that drift cancels and the scatter of their ratios measures the noise. */
async function compare(system: string, waiting: number, loads: [Load, Load], { seconds, wants }: SuiteOptions) {
  for (const [name, { clients, share, unit, of }] of Object.entries(SPEEDS)) {
    if (!wants(name)) continue;
    const figures: [number[], number[]] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      for (const side of round % 2 ? ([0, 1] as const) : ([1, 0] as const)) {
        figures[side].push(of(await loads[side].drive({ clients, turns: 5, seconds: seconds * share })));
        await loads[side].caughtUp();
      }
    }
    const [own, twin] = figures;
    // The plain mean of noisy ratios would lean above 1.
    const logs = own.map((figure, round) => Math.log(figure / twin[round]!));
    const ratio = Math.exp(mean(logs));
    const standardError = ratio * Math.sqrt(mean(logs.map((log) => (log - mean(logs)) ** 2)) / (ROUNDS - 1));
    print(system, name, {
      waiting,
      rounds: ROUNDS,
      [unit]: rounded(mean(own), 2),
      twin: { [unit]: rounded(mean(twin), 2) },
      ratio: rounded(ratio, 3),
      standardError: rounded(standardError, 3),
    });
  }
}

async function measure({ system, client, processes }: Deployment, twin: Deployment, options: SuiteOptions) {
  const { seconds, count: waiting = 100_000, wants } = options;
  const loads = await Promise.all([Load.on(client), Load.on(twin.client)]);
  const warmUp = async (): Promise<void> => {
    for (const load of loads) {
      await load.drive({ clients: 256, turns: 5, seconds });
      await load.caughtUp();
    }
  };
  const liveBytes = () => Promise.all(processes.map(async (process) => (await process.memory()).liveBytes));

  await warmUp();
  await compare(system, 0, loads, options);
  const before = await liveBytes();
  const runIds = await parkRuns(client, waiting);
  const after = await liveBytes();
  for (const [index, { name }] of wants("memory") ? processes.entries() : []) {
    const [beforeBytes, afterBytes] = [before[index]!, after[index]!];
    const bytesPerRun = rounded((afterBytes - beforeBytes) / waiting);
    print(system, "memory", { waiting, process: name, beforeBytes, afterBytes, bytesPerRun });
  }
  await warmUp();
  await compare(system, waiting, loads, options);

  for (const runId of new Set([runIds[0]!, runIds.at(-1)!])) await approvalToStartMs(client, runId);
  for (const load of loads) await load.checkProjections();
}

/** What waiting Runs cost, on five processes. New Runs are timed against a twin deployment where none waits. */
export const waiting: Suite = {
  cases: ["memory", ...Object.keys(SPEEDS)],
  run: (options) =>
    withDeployment({ five: true }, (twin) =>
      withDeployment({ ...options, five: true }, (deployment) => measure(deployment, twin, options)),
    ),
};
