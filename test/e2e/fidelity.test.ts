import { randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { sha256 } from "../../core/ids.js";
import { calls, collect, sharedDeployment, WIRINGS } from "../harness/index.js";

const [KIB, MIB] = [1024, 1024 * 1024];
const DONE = { text: "Done." };
const noise = (length) => randomBytes(length).toString("base64url").slice(0, length);

describe.each(WIRINGS)("%s", { timeout: 120_000 }, (wiring) => {
  const runnel = sharedDeployment(wiring);
  const storedBytes = async () => (await (await fetch(`${runnel.nats.monitorUrl}/jsz`)).json()).bytes;

  test("the log grows with new content only", async () => {
    const agent = runnel.agent(({ turn }) => (turn === 0 || turn > 100 ? DONE : calls(["read", { turn }])), {
      instructions: noise(20_000),
      tools: { read: () => noise(5000) },
      limits: { maxTurns: 101 },
    });
    const earlier = await agent.run({ input: noise(800_000) });
    const before = await storedBytes();
    expect(await agent.run({ continues: earlier.runId })).toMatchObject({ totals: { toolCalls: 100 } });
    expect(agent.requests.at(-1).raw.length).toBeGreaterThan(1_300_000);
    const added = (await storedBytes()) - before;
    expect(added).toBeGreaterThan(520_000);
    expect(added).toBeLessThan(520_000 * 1.25);
  });

  test.each([
    ["the largest inline Commit", 256 * KIB - 600, 256 * KIB],
    ["NATS's message limit", MIB - 100, MIB + 100],
    ["gRPC's message limit", 4 * MIB - 100, 4 * MIB + 100],
    ["20 MB", 20_000_000],
  ])("results around %s are kept whole and their tools run once", async (_, ...sizes) => {
    const results = sizes.map(noise);
    const agent = runnel.agent([calls(...sizes.map((_, n) => ["write", { n }])), DONE], {
      tools: { write: ({ n }) => results[n] },
      limits: { maxShownBytes: 32 * MIB },
    });
    const { runId, work } = await runnel.client.ask(agent.spec, "Go.");
    const ofTools = (messages) => messages.filter(({ role }) => role === "tool").map(({ content }) => content);
    for (const read of [
      agent.results,
      ofTools(work),
      ofTools((await runnel.client.thread(runId)).messages),
      (await runnel.client.report(runId)).toolCalls.map(({ result }) => result),
      (await runnel.run(runId).records("tool_call_finished")).map(({ result }) => result),
      (await collect(runnel.client.stream(runId))).flatMap(({ result }) => result ?? []),
    ])
      expect(read.map(sha256)).toEqual(results.map(sha256));
    expect(agent.effects).toHaveLength(sizes.length);
  });

  test("a Turn with the most calls, whose results are large only together, is kept whole", async () => {
    const result = noise(40_000);
    const agent = runnel.agent([calls(...Array.from({ length: 256 }, (_, n) => ["read", { n }])), DONE], {
      tools: { read: ({ n }) => `${n}${result}` },
    });
    const { terminalState, toolCalls } = await agent.run();
    expect(terminalState).toBe("completed");
    expect(toolCalls.filter((call, n) => call.result === `${n}${result}`)).toHaveLength(256);
  });

  test("a large input, Spec, reply and arguments are kept whole", async () => {
    const [input, instructions, note] = [noise(5 * MIB), noise(1.5 * MIB), noise(5 * MIB)];
    const text = "a😀".repeat(MIB);
    const agent = runnel.agent([calls(["destructive", { note }]), { text }], { instructions, tools: ["destructive"] });
    const run = await agent.dispatch({ input });
    const { waits } = await run.reaches("waiting");
    const { runs } = await runnel.client.list({ wait: "approval" });
    await runnel.client.resume(run.id, { waitId: waits[0].id, approved: true });
    const streamed = (await collect(runnel.client.streamText(run.id))).join("");
    const sent = agent.requests[1].body.messages.map(({ content }) => content);
    const shown = [waits, runs[0].waits].map(([{ call }]) => call.arguments.note);
    expect([sent[0], sent[1], ...shown, agent.effects[0].input.note, streamed].map(sha256)).toEqual(
      [instructions, input, note, note, note, text].map(sha256),
    );
  });

  test("a result over the limit is an error for the model, and its tool is not run again", async () => {
    const agent = runnel.agent([calls("read"), DONE], { tools: { read: () => "x".repeat(32 * MIB + 1) } });
    expect(await agent.run()).toMatchObject({ terminalState: "completed", toolCalls: [{ outcome: "error" }] });
    expect(agent.results).toEqual([expect.stringMatching(/The tool ran.*32 MiB/)]);
    expect(agent.effects).toHaveLength(1);
  });

  test("NUL, half a surrogate pair and an emoji split across deltas break nothing", async () => {
    const [odd, kept] = ["\ufeffnul\0 half\ud83d.", "\ufeffnul\0 half\ufffd."];
    const agent = runnel.agent(
      [calls(["read", { odd }], "other_read", "write", [odd, {}]), { text: [odd, "\ud83d", "\ude00"] }],
      { tools: { read: () => odd, other_read: () => ({ odd }), write: () => Promise.reject(new Error(odd)) } },
    );
    const report = await agent.run({ input: odd, idempotencyKey: odd });
    expect(report).toMatchObject({ terminalState: "completed", input: kept });
    expect(report.toolCalls).toMatchObject([
      { arguments: { odd }, result: kept },
      { result: { odd } },
      { result: expect.stringContaining(kept) },
      { outcome: "rejected" },
    ]);
    expect((await collect(runnel.client.streamText(report.runId))).join("")).toBe(`${kept}😀`);
    expect((await runnel.client.list({ specName: agent.spec.name })).runs).toMatchObject([{ runId: report.runId }]);
  });

  test.each(["1234567890123456789", "-1234567890123456789", "1234567890123456789.0", "1.234567890123456789e18"])(
    "%s goes from model to tool to log to model unchanged",
    async (digits) => {
      const id = digits.startsWith("-") ? -1234567890123456789n : 1234567890123456789n;
      const agent = runnel.agent([calls(["bigint", `{"id": ${digits}}`]), DONE], {
        tools: { bigint: (input) => input },
      });
      const report = await agent.run({ input: { id } });
      expect(agent.effects).toMatchObject([{ input: { id } }]);
      expect(report).toMatchObject({ input: { id }, toolCalls: [{ arguments: { id }, result: { id } }] });
      const [input, call, result] = agent.requests[1].messages;
      expect([input.content, result.content]).toEqual([`{"id":${id}}`, `{"id":${id}}`]);
      expect(call.tool_calls[0].function.arguments).toContain(digits);
    },
  );

  test("a tool that takes a number is not given a rounded one", async () => {
    const agent = runnel.agent([calls(["number", '{"id": 1234567890123456789}']), DONE], { tools: ["number"] });
    expect(await agent.run()).toMatchObject({ toolCalls: [{ outcome: "rejected" }] });
    expect(agent.effects).toEqual([]);
  });

  test("a key named __proto__ beside a long integer is a key like any other", async () => {
    const json = '{"__proto__": {"id": 7}, "other": 1234567890123456789}';
    const agent = runnel.agent([calls(["number", json]), DONE], { tools: ["number"] });
    const { toolCalls } = await agent.run();
    expect(agent.effects).toEqual([]);
    expect(Object.keys(toolCalls[0].arguments)).toEqual(["__proto__", "other"]);
  });
});
