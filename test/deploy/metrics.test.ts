import { Registry } from "prom-client";
import { expect, test } from "vitest";
import { countCommits } from "../../wiring/metrics/commits.js";
import { calls, deploy, gate, never, until } from "../harness/index.js";
import { freePort } from "../harness/program.js";

test("the metrics follow the queue, spending, lost Leases and the read models, and hold no content", async () => {
  const port = await freePort();
  const runnel = await deploy("one process", {
    leaseSeconds: 2,
    env: { RUNNEL_METRICS_PORT: String(port), RUNNEL_MAX_QUEUED_RUNS: "2" },
    config: { concurrency: 1, prices: { priced: { input: 1000, output: 2000 } } },
  });
  const page = async () => (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  const metrics = async () =>
    Object.fromEntries(
      [...(await page()).matchAll(/^runnel_(\S+) (\S+)$/gm)].map(([, name, value]) => [name, Number(value)]),
    );

  const release = gate();
  const agent = runnel.agent(() => ({ text: "Confidential.", stall: agent.requests.length === 1 && release }), {
    model: "priced",
  });
  const runs = [await agent.dispatch()];
  await until(() => agent.requests.length);
  runs.push(await agent.dispatch(), await agent.dispatch());
  await expect(agent.dispatch()).rejects.toThrow("queued Runs");
  await until(async () => (await metrics()).queue_age_seconds > 0);
  expect(await metrics()).toMatchObject({
    queue_depth: 2,
    'runs{lifecycle="queued"}': 2,
    'runs{lifecycle="running"}': 1,
    tenant_queued_runs_max: 2,
    admissions_refused_total: 1,
    executor_load_ratio: 1,
  });

  // The first executor is still full, so the second takes all that follows.
  const second = await runnel.addExecutor({ RUNNEL_METRICS_PORT: undefined });
  await Promise.all(runs.slice(1).map((run) => run.settled()));
  const writer = runnel.agent([calls("write"), { text: "Done." }], { tools: { write: () => never } });
  const crashed = await writer.dispatch();
  await until(() => writer.effects.length);
  await second.kill();
  release.open();
  await Promise.all([runs[0].settled(), crashed.settled()]);

  await until(async () => (await metrics()).projection_lag_commits === 0);
  const after = await metrics();
  expect(after).toMatchObject({
    queue_depth: 0,
    queue_age_seconds: 0,
    'runs{lifecycle="queued"}': 0,
    'runs{lifecycle="running"}': 0,
    lease_losses_total: 1,
    runs_admitted_total: 4,
    'runs_settled_total{terminal_state="completed"}': 4,
    'tokens_total{model="priced",kind="input"}': 30,
    'tokens_total{model="priced",kind="output"}': 15,
    [`model_calls_without_cost_total{model="${writer.spec.model}"}`]: 2,
    append_seconds_count: (await runnel.storage.heads())[0],
    projection_up: 1,
  });
  expect(after['cost_dollars_total{model="priced"}']).toBeCloseTo(0.06);
  expect(await page()).not.toMatch(new RegExp(`acme|Confidential|${runs[0].id}`));
});

test("tenants cannot make series without end", async () => {
  const registry = new Registry();
  const count = countCommits(registry);
  const call = (model: string, outcome: string) =>
    count([{ body: { $case: "modelCallFinished", value: { model, outcome } } } as any], 1);
  call("a name that no model has", "failed");
  for (let index = 0; index < 500; index++) call(`model-${index}`, "ok");
  const text = await registry.metrics();
  expect(new Set(text.match(/model="[^"]+"/g)).size).toBe(101);
  expect(text).not.toContain("a name");
  expect(text).toContain('runnel_model_calls_total{model="other",outcome="ok"} 400\n');
});
