import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { calls, sharedDeployment, WIRINGS } from "../harness/index.js";

const prices = {
  priced: { input: 0.1, cacheRead: 0.025, output: 0.7 },
  "no-cache-price": { input: 0.1, output: 0.7 },
};
const usage = (prompt_tokens, cached_tokens, completion_tokens, reasoning_tokens = 0) => ({
  prompt_tokens,
  completion_tokens,
  prompt_tokens_details: { cached_tokens },
  completion_tokens_details: { reasoning_tokens },
});

describe.each(WIRINGS)("%s", (wiring) => {
  const runnel = sharedDeployment(wiring, { config: { prices } });
  const listed = async ({ specName }) => (await runnel.client.list({ specName })).runs[0];

  test("usage is split by cache state and cost is exact, in the Records, the report and the list", async () => {
    const script = [
      { ...calls("read"), usage: usage(1003, 0, 41, 30) },
      { text: "Done.", usage: usage(1210, 1001, 7) },
    ];
    const run = await runnel.agent(script, { model: "priced", tools: ["read"] }).dispatch();
    const report = await run.settled();
    // In millionths of a dollar: 1003 × 0.1 + 41 × 0.7 = 129, and 209 × 0.1 + 1001 × 0.025 + 7 × 0.7 = 50.825.
    const costs = [{ cost: "0.000129" }, { cost: "0.000050825" }];
    const sums = {
      cost: "0.000179825",
      usage: { input: 1212, cacheRead: 1001, cacheWrite: 0, output: 48, reasoning: 30 },
    };
    expect(await run.records("model_call_finished")).toMatchObject(costs);
    expect(report).toMatchObject({ modelCalls: costs, totals: { ...sums, modelCalls: 2, toolCalls: 1 } });
    expect(await listed(report)).toMatchObject(sums);
  });

  test.each([
    ["the model has no price", "unpriced", usage(10, 0, 5), "0"],
    ["cached tokens have no price", "no-cache-price", usage(10, 4, 5), "0.0000045"],
    ["the provider gave no usage", "priced", null, "0.0000045"],
  ])("cost is null, never 0, when %s", async (_, model, usage, knownCost) => {
    const report = await runnel.agent([calls("read"), { text: "Done.", usage }], { model, tools: ["read"] }).run();
    expect(report.totals).toMatchObject({ cost: null, knownCost });
    expect(await listed(report)).toMatchObject({ cost: null });
  });

  test("the parts of the latency add up to the wall time, and parallel calls count once", async () => {
    const agent = runnel.agent(
      [calls("read", "other_read"), calls(["sleep", { seconds: 0.2 }]), { text: "Done.", delayMs: 100 }],
      { tools: { read: () => sleep(300), other_read: () => sleep(300), sleep: undefined } },
    );
    const { totals, admitTime, settleTime, toolCalls } = await agent.run();
    const { wallMs, ...parts } = totals.latency;
    expect(wallMs).toBe(Date.parse(settleTime) - Date.parse(admitTime));
    expect(Object.values(parts).reduce((sum, ms) => sum + ms)).toBe(wallMs);
    expect(Math.min(...Object.values(parts))).toBeGreaterThanOrEqual(0);
    expect(parts.modelMs).toBeGreaterThanOrEqual(95);
    expect(parts.waitingMs).toBeGreaterThanOrEqual(200);
    expect(parts.toolsMs).toBeGreaterThanOrEqual(295);
    expect(parts.toolsMs).toBeLessThan(toolCalls[0].durationMs + toolCalls[1].durationMs);
  });

  test("a live Run has a status, a state, an answer and a report", async () => {
    const agent = runnel.agent([{ text: "Looking.", ...calls(["read", { id: 1 }]) }, { stall: true }], {
      tools: { read: () => ({ found: true }) },
      limits: { maxTurns: 7 },
    });
    const run = await agent.dispatch();
    const { seq } = await run.record("model_call_started", ({ turn }) => turn === 2);
    const live = { runId: run.id, versionHash: await agent.publish(), lifecycle: "running", terminalState: null };
    const status = await run.status();
    expect(status).toMatchObject({ ...live, turns: 2, limits: { maxTurns: 7 }, headSeq: seq, waits: [] });
    expect(JSON.parse(JSON.stringify(status))).toStrictEqual(status);
    expect(await runnel.client.state(run.id)).toMatchObject({ headSeq: seq, held: true });
    expect(await runnel.client.answer(run.id)).toMatchObject({
      finished: false,
      text: "",
      work: [
        { role: "assistant", content: "Looking.", toolCalls: [{ name: "read", arguments: { id: 1 } }] },
        { role: "tool", content: { found: true }, outcome: "ok" },
      ],
    });
    expect(await runnel.client.report(run.id)).toMatchObject({
      ...live,
      settleTime: null,
      modelCalls: [{ outcome: "ok" }, { outcome: null }],
    });
  });

  test("Records are gapless, carry the Scope, and can be read in pages", async () => {
    const scope = { tenant: "acme", principal: "ann", labels: { json: "x", fooJson: "{", constructor: "y" } };
    const run = await runnel.agent([calls("read"), { text: "Done." }], { tools: ["read"] }).dispatch({ scope });
    await run.settled();
    const records = await run.records();
    expect(records.map(({ type }) => type)).toEqual([
      ...["run_admitted", "attempt_started", "model_call_started", "model_call_finished", "tool_call_started"],
      ...["tool_call_finished", "model_call_started", "model_call_finished", "run_settled"],
    ]);
    records.forEach((record, n) => expect([record.seq, record.scope]).toEqual([n + 1, scope]));
    for (let after = 0; after <= 10; after++)
      expect(await runnel.client.records(run.id, { after, limit: 3 })).toEqual(records.slice(after, after + 3));
  });
});
