import { once } from "node:events";
import { describe, expect, test } from "vitest";
import { ToolRegistry } from "../../sdk/index.js";
import { sandboxSchema } from "../../services/executor/sandbox/options.js";
import { runCodeTool } from "../../services/executor/tools/run-code.js";
import { approve, outcomesOf, parked } from "../control/observe.js";
import { gate, until } from "../harness/index.js";
import { programsOf, stage } from "./stage.js";

const ok = () => "ok";

describe.runIf(process.platform === "linux")("a program's calls", () => {
  test("are in the report and the trace under its own, and not in the conversation", async () => {
    const { client, model, start } = await stage({ read: ({ n }) => ({ id: 2n ** 64n + BigInt(n), note: "unseen" }) });
    const run = await start("return (await Promise.all([1, 2].map((n) => tools.read({ n })))).map(({ id }) => id)");
    const { toolCalls } = await run.settled();
    const parentId = toolCalls[0].id;
    expect(toolCalls).toMatchObject([
      { name: "run_code", parentId: null, result: { result: [2n ** 64n + 1n, 2n ** 64n + 2n] } },
      { name: "read", parentId, turn: 1, arguments: { n: 1 }, outcome: "ok" },
      { name: "read", parentId, turn: 1, arguments: { n: 2 }, outcome: "ok" },
    ]);
    const { child_runs } = await client.trace(run.id);
    expect(child_runs[1]).toMatchObject({ name: "run_code", child_runs: [{ name: "read" }, { name: "read" }] });
    expect(model.requests[1].messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool"]);
    expect(JSON.stringify(model.requests)).not.toContain("unseen");
  });

  test("throw what it can catch when they fail, are denied, do not fit or are not the Run's", async () => {
    const policy = { checkCall: ({ call }) => (call.name === "write" ? "deny" : "allow") } as any;
    const read = () => Promise.reject(new Error("It broke."));
    const { run, ran } = await stage(
      { read, write: ok, destructive: ok },
      { policy },
      { tools: ["run_code", "read", "write"] },
    );
    const { result } = await run(`
      const all = [tools.read(), tools.write(), tools.read(5), tools.destructive(), tools.run_code({ code: "1" })];
      return (await Promise.allSettled(all)).map(({ reason }) => [reason.outcome, reason.message].join(" "));`);
    expect(result.result).toEqual(
      [
        /^error .*It broke/,
        /^denied .*policy/,
        /^rejected .*not fit/,
        /^rejected .*no tool/,
        /^rejected .*another program/,
      ].map((text) => expect.stringMatching(text)),
    );
    expect(ran).toEqual(["read"]);
  });

  test("wait for approval with no process, and a replay has the same time, chance and order", async () => {
    const slow = gate();
    const read = async ({ n }) => (n === 1 ? await slow : n === 4 && slow.open(), n);
    const { client, start, ran } = await stage(
      { read, write: ok, destructive: ok },
      { approvalSelectors: ["@destructive"] },
    );
    const run = await start(`
      const order = [];
      await Promise.all([1, 2].map(async (n) => order.push(await tools.read({ n: 2 + (await tools.read({ n })) }))));
      await new Promise((wake) => setTimeout(wake, 5));
      const stamp = [Date.now(), new Date(), Math.random(), crypto.randomUUID(), order];
      await tools.write({ stamp });
      console.log("once");
      const first = await tools.destructive({ n: 1, stamp });
      return [first, await tools.destructive({ n: 2 }).catch(({ outcome, message }) => [outcome, message])];`);
    const [wait] = await parked(run);
    const { stamp } = wait.call!.arguments as any;
    expect(wait).toMatchObject({ kind: "approval", call: { name: "destructive" } });
    expect(Math.abs(stamp[0] - Date.now())).toBeLessThan(60_000);
    expect(ran).toEqual(["read1", "read2", "read4", "read3", "write"]);
    await until(() => programsOf().length === 0);

    await approve(client, run);
    await client.resume(run.id, { waitId: (await parked(run))[0].id, approved: false, payload: "Too much." });
    const { toolCalls } = await run.settled();
    const result = ["ok", ["denied", expect.stringContaining("Too much.")]];
    expect(toolCalls[0]).toMatchObject({ starts: 3, result: { result, output: "once\n" } });
    expect(ran.slice(5)).toEqual(["destructive1"]);
  });

  test("are listed, and none is repeated, when a replay asks for something else", async () => {
    const { client, start, ran } = await stage({ write: ok, destructive: ok });
    const run = await start(
      "await tools.write({ n: 1, at: process.hrtime() }); await tools.destructive(); await tools.write({ n: 2 })",
    );
    await approve(client, run);
    const [{ outcome, result }] = (await run.settled()).toolCalls;
    expect([outcome, result]).toEqual(["error", expect.stringMatching(/its call 1 was write\(.* in place of write\(/)]);
    expect(result).toMatch(/Its tool calls:\n1\. write\(.*\): ok\n2\. destructive\(\{\}\): ok$/);
    expect(ran).toEqual(["write1", "destructive"]);
  });

  test("are listed when a replay returns without asking for them", async () => {
    let runs = 0;
    const fickle = async ({ exchange }, signal) => {
      if (runs++ === 0)
        await Promise.race([exchange([{ name: "destructive", argumentsJson: "{}" }]), once(signal, "abort")]);
      return { result: "Nothing was done.", output: "" };
    };
    const registry = new ToolRegistry().register(runCodeTool({ run: fickle }, sandboxSchema.parse(true)!));
    const { client, start } = await stage({ destructive: ok }, { registry, sandbox: false });
    const run = await start("fickle");
    await approve(client, run);
    expect((await run.settled()).toolCalls[0].result).toMatch(
      /did not ask for destructive[^]*1\. destructive\(\{\}\): ok$/,
    );
  });

  test("hold no slot that their Turn's next program, or their child's, would wait for", async () => {
    const helper = { name: "helper", description: "Helps.", model: "fake", tools: ["run_code"] };
    const { model, start } = await stage({}, { sandbox: { concurrency: 1 } }, { subagents: [helper] });
    const call = { name: "run_code", arguments: { code: `return tools.helper({ task: "return 1" })` } };
    model.turn({ toolCalls: [call, call] });
    expect(outcomesOf(await (await start("Twice.")).settled())).toEqual(["ok", "ok", "ok", "ok"]);
  });

  test("are left to finish, or never begin, when it fails", async () => {
    const done = gate<string>();
    const { start, ran } = await stage({ write: () => done, destructive: ok }, { sandbox: { concurrency: 1 } });
    const run = await start(
      "await Promise.all([tools.write({ n: 1 }), tools.write({ n: 2 }), tools.destructive(), tools.nothing()])",
    );
    await until(() => ran.length > 0);
    // The only slot is free again once the executor knows that the program has failed.
    await (await start("return")).settled();
    done.open("written");
    const report = await run.settled();
    expect(outcomesOf(report)).toEqual(["error", "ok", "cancelled", "cancelled", "rejected"]);
    expect(report.toolCalls[0].result).toContain(
      '1. write({"n":1}): ok\n2. write({"n":2}): not run\n3. destructive({}): not run',
    );
    expect([report.terminalState, report.waits[0].outcome, ran]).toEqual(["completed", "cancelled", ["write1"]]);
  });

  test("are made even if it returns without waiting for them, many at once, and only up to the cap", async () => {
    const { run, ran } = await stage({ read: ok }, { sandbox: { maxCalls: 300 } });
    expect(await run("for (let n = 0; n < 300; n++) tools.read({ n }); return 1")).toMatchObject({ outcome: "ok" });
    expect(new Set(ran.splice(0)).size).toBe(300);
    expect((await run("for (;;) await tools.read()")).result).toMatch(/more than 300 tool calls[^]*300 that only read/);
    expect(ran).toHaveLength(300);
  });

  test("all have a result after an interrupt, and the gated one never runs", async () => {
    const done = gate<string>();
    const { client, start, ran } = await stage({ write: () => done, destructive: ok });
    const run = await start("await Promise.all([tools.write(), tools.destructive()])");
    await until(() => ran.length > 0);
    await client.interrupt(run.id);
    await until(() => programsOf().length === 0);
    done.open("written");
    expect([outcomesOf(await run.settled()), ran]).toEqual([["unknown", "ok", "cancelled"], ["write"]]);
  });

  test("can ask a person and start children, which are stopped if it fails", async () => {
    const helper = { name: "helper", description: "Helps.", model: "fake", tools: ["run_code", "ask_question"] };
    const { client, start } = await stage({}, {}, { tools: helper.tools, subagents: [helper] });
    const asks = await start(
      `return [await tools.helper({ task: "return 1" }), await tools.ask_question({ question: "Who?" })]`,
    );
    await asks.record("wait_opened", ({ kind }) => kind === "question");
    await client.resume(asks.id, { payload: { name: "Ann" } });
    expect((await asks.settled()).toolCalls[0].result).toEqual({ result: ["Done.", { name: "Ann" }], output: "" });

    const fails = await start(
      `await Promise.all([tools.helper({ task: "await tools.ask_question({ question: 'Well?' })" }), tools.nothing()])`,
    );
    const report = await fails.settled();
    expect(report.toolCalls[0].result).toMatch(/1\. helper\(.*\): begun, and now being stopped/);
    expect(report.terminalState).toBe("completed");
    expect(await client.status(report.toolCalls[1].childRunId!)).toMatchObject({ terminalState: "interrupted" });
  });

  test("do not exist in a workflow's Step, which can still compute", async () => {
    const { client } = await stage({ read: ok });
    const flow = (code: string) => ({
      kind: "workflow" as const,
      name: "flow",
      steps: [
        { kind: "tool" as const, id: "look", tool: "read" },
        { kind: "tool" as const, id: "sum", tool: "run_code", input: { code } },
      ],
    });
    expect((await client.ask(flow("return 1 + 2"), {})).output).toEqual({ result: 3, output: "" });
    await expect(client.ask(flow("await tools.read()"), {})).rejects.toThrow(/in a workflow it has no tools/);
  });
});
