import { fileURLToPath } from "node:url";
import { BaseTracer, type Run } from "@langchain/core/tracers/base";
import { convertToDottedOrderFormat } from "langsmith/run_trees";
import ts from "typescript";
import { expect, test } from "vitest";
import { FakeModel } from "../../sdk/fake-model.js";
import {
  agent,
  brokenRule,
  calls,
  flat,
  obedient,
  open,
  outline,
  settled,
  start,
  support,
  waitOf,
} from "./fixtures.js";

const names = (run: any) => run.events.map(({ name }: any) => name);

function expectSound(tree: any) {
  const runs = flat(tree);
  expect(runs.flatMap((run) => brokenRule(run) ?? [])).toEqual([]);
  expect(new Set(runs.map(({ id }) => id)).size).toBe(runs.length);
  const orders = runs.map(({ dotted_order }) => dotted_order);
  expect(orders.toSorted()).toEqual(orders);
  expect(runs.every((run, index) => run.execution_order === index + 1)).toBe(true);
  expect(runs.every((run) => run.child_runs.every((child: any) => child.parent_run_id === run.id))).toBe(true);
}

test("its type is LangChain's AgentRun", { timeout: 180_000 }, () => {
  const file = fileURLToPath(new URL("agent-run-type.ts", import.meta.url));
  const root = fileURLToPath(new URL("../..", import.meta.url));
  const { config } = ts.readConfigFile(`${root}/tsconfig.json`, ts.sys.readFile);
  const program = ts.createProgram([file], ts.parseJsonConfigFileContent(config, ts.sys, root).options);
  const problems = program.getSemanticDiagnostics(program.getSourceFile(file));
  expect(problems.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, "\n"))).toEqual([]);
});

test("it is the tree that BaseTracer builds from the same calls", async () => {
  const model = new FakeModel([
    { text: "Looking.", ...calls("lookup", { order: "A1" }) },
    { error: { kind: "unavailable", message: "Overloaded.", retryAfterMs: 1 } },
    calls("broken"),
    calls("clerk", { task: "Check." }),
    { text: "Checked." },
    { text: "Shipped." },
  ]);
  const client = await open(model);
  const clerk = agent("clerk", { description: "Checks." });
  const spec = { ...support, subagents: [clerk], limits: { retryBackoffSeconds: 0.01 } };
  const ours = await client.trace((await client.ask(spec, "Where is A1?")).runId);

  let theirs!: Run;
  const tracer = new (class extends BaseTracer {
    name = "reference";
    async persistRun(run: Run) {
      theirs = run;
    }
  })();
  const ids = flat(ours).map(({ id }) => id);
  const serialized = (name: string): any => ({ lc: 1, type: "not_implemented", id: [name] });
  async function chain(name: string, input: string, output: string, parent: any, within: (id: string) => unknown) {
    const { id } = await tracer.handleChainStart(serialized(name), { input }, ids.shift(), parent);
    await within(id);
    await tracer.handleAgentEnd({ returnValues: { output }, log: output }, id);
    await tracer.handleChainEnd({ output }, id);
  }
  async function llm(parent: string, error?: string) {
    const { id } = await tracer.handleChatModelStart(serialized("fake"), [], ids.shift(), parent);
    if (error) return tracer.handleLLMError(error, id);
    await tracer.handleLLMNewToken("", { prompt: 0, completion: 0 }, id);
    return tracer.handleLLMEnd({ generations: [] }, id);
  }
  async function tool(parent: string, call: number, name: string, input: any, log = "") {
    await tracer.handleAgentAction({ tool: name, toolInput: input, log }, parent);
    const callId = `${parent}:${call}`;
    return (await tracer.handleToolStart(serialized(name), input, ids.shift(), parent, [], {}, name, callId)).id;
  }
  await chain("support", "Where is A1?", "Shipped.", undefined, async (root) => {
    await llm(root);
    await tracer.handleToolEnd({ found: { order: "A1" } }, await tool(root, 1, "lookup", { order: "A1" }, "Looking."));
    await llm(root, "ModelUnavailable: Overloaded.");
    await llm(root);
    await tracer.handleToolError("error: The tool failed: secret trouble", await tool(root, 2, "broken", {}));
    await llm(root);
    const delegation = await tool(root, 3, "clerk", { task: "Check." });
    await chain("clerk", "Check.", "Checked.", delegation, llm);
    await tracer.handleToolEnd("Checked.", delegation);
    await llm(root);
  });

  // Times differ, a model's messages are in OpenAI's form here, and LangChain has no Waits.
  const comparable = (run: any): object => ({
    ...Object.fromEntries(
      ["id", "name", "run_type", "trace_id", "parent_run_id", "execution_order", "child_execution_order", "error"].map(
        (key) => [key, run[key]],
      ),
    ),
    ...(run.run_type !== "llm" && { inputs: run.inputs, outputs: run.outputs }),
    times: [typeof run.start_time, typeof run.end_time],
    path: run.dotted_order.replace(/\d{8}T\d{12}Z/g, ""),
    callId: run.extra.tool_call_id,
    actions: run.actions ?? [],
    events: run.events
      .filter(({ name }: any) => !name.startsWith("wait_"))
      .map(({ name, time, kwargs }: any) => [name, time.replace(/\d/g, "0"), kwargs?.action]),
    children: run.child_runs.map(comparable),
  });
  expect(ids).toEqual([]);
  expect(comparable(ours)).toEqual(comparable(theirs));
  expect(Object.keys(ours)).toEqual(
    expect.arrayContaining(
      Object.keys(theirs).filter((key) => !["parent_run_id", "_serialized_start_time"].includes(key)),
    ),
  );
  expect(ours.dotted_order).toBe(convertToDottedOrderFormat(ours.start_time, ours.id, 0).dottedOrder);
  expectSound(ours);
});

test("a model call has its Turn's messages, its reply, usage and cost", async () => {
  const usage = { input: 10, cacheRead: 20, cacheWrite: 5, output: 7, reasoning: 3 };
  const model = new FakeModel([
    { ...calls("lookup", '{"id":12345678901234567890}'), usage },
    { text: "Done.", usage: null },
  ]);
  const prices = { "gpt-5": { input: 1, output: 1, cacheRead: 1, cacheWrite: 1 } };
  const client = await open(model, { prices });
  const { runId } = await client.ask({ ...support, model: "gpt-5" }, "Hi", { scope: { labels: { team: "a" } } });
  const [first, lookup, second] = (await client.trace(runId)).child_runs as any[];

  const id = `${runId}:1`;
  const asking = {
    role: "assistant",
    content: "",
    tool_calls: [{ id, type: "function", function: { name: "lookup", arguments: '{"id":12345678901234567890}' } }],
  };
  expect(first.inputs.messages).toEqual([
    { role: "system", content: "Help with secrets." },
    { role: "user", content: "Hi" },
  ]);
  expect(first.inputs.tools.map((tool: any) => tool.function.name)).toContain("lookup");
  expect(first.outputs).toEqual({ choices: [{ index: 0, message: asking, finish_reason: "tool_calls" }] });
  expect(first.extra.metadata).toMatchObject({
    ls_provider: "openai",
    ls_model_name: "gpt-5",
    thread_id: runId,
    labels: { team: "a" },
    cost: "0.000042",
    usage_metadata: {
      input_tokens: 35,
      output_tokens: 7,
      total_tokens: 42,
      input_token_details: { cache_read: 20, cache_creation: 5 },
      output_token_details: { reasoning: 3 },
      total_cost: 0.000042,
    },
  });
  expect(lookup.inputs).toEqual({ id: 12345678901234567890n });
  expect(lookup.outputs).toEqual({ output: { found: { id: 12345678901234567890n } } });
  expect(second.inputs).toEqual({
    messages: [asking, { role: "tool", tool_call_id: id, content: '{"found":{"id":12345678901234567890}}' }],
  });
  expect(second.extra.metadata.earlier_messages).toBe(1);
  expect(second.extra.metadata).not.toHaveProperty("usage_metadata");
});

test("a trace grows with its Turns and no faster", async () => {
  async function sizeAt(turns: number) {
    const model = new FakeModel(({ messages: { length } }) =>
      length < turns * 2 ? calls("lookup", { length }) : { text: "." },
    );
    const client = await open(model);
    const { runId } = await client.ask({ ...support, limits: { maxTurns: 500 } }, "Go");
    return JSON.stringify(await client.trace(runId)).length;
  }
  expect((await sizeAt(200)) / (await sizeAt(20))).toBeLessThan(10.5);
});

test("a live Run shows its Wait, and keeps its ids once it has settled", async () => {
  const client = await open(obedient());
  const runId = await start(client, support, "refund");
  const wait = await waitOf(client, runId);
  const live = await client.trace(runId);
  expect(live).not.toHaveProperty("end_time");
  expect(live.child_runs[1]).not.toHaveProperty("outputs");
  expect(live.child_runs[1]!.events[1]).toMatchObject({
    name: "wait_opened",
    kwargs: { wait_id: wait.id, kind: "approval" },
  });

  await client.resume(runId, { waitId: wait.id, approved: true, by: "ana" });
  const done = await client.trace(await settled(client, runId));
  expect(
    flat(done)
      .slice(0, 3)
      .map((run) => run.dotted_order),
  ).toEqual(flat(live).map((run) => run.dotted_order));
  expect(names(done.child_runs[1])).toEqual(["start", "wait_opened", "wait_closed", "tool_call_started", "end"]);
  expect(done.child_runs[1]!.events[2]!.kwargs).toMatchObject({ outcome: "approved", by: "ana" });
});

test("a cancelled model call keeps its words, and broken arguments stay text", async () => {
  const model = new FakeModel([calls("lookup", '{"order":'), { text: "Let me", stall: true }]);
  const client = await open(model);
  const runId = await start(client, support, "Hi");
  for await (const event of client.watch(runId)) if (event.type === "delta" && event.text) break;
  await client.interrupt(runId, { reason: "Enough." });
  const tree = await client.trace(await settled(client, runId));
  expect(tree).toMatchObject({ error: "interrupted: Enough.", actions: [{ tool: "lookup", toolInput: '{"order":' }] });
  expect(names(tree)).toEqual(["start", "agent_action", "stop_requested", "error"]);
  expect(tree.child_runs.slice(1)).toMatchObject([
    { inputs: { input: '{"order":' }, error: expect.stringMatching(/^rejected: /) },
    { error: "cancelled", outputs: { choices: [{ message: { content: "Let me" } }] } },
  ]);
});

test("JSON that is nested too deep stays text", async () => {
  const deep = `{"a":${"[".repeat(20_000)}${"]".repeat(20_000)}}`;
  const client = await open(new FakeModel([calls("unknown", deep), { text: "Deep." }]));
  const tree = await client.trace((await client.ask(support, "Hi")).runId);
  expect(tree.child_runs[1]!.inputs).toEqual({ input: deep });
});

test("a Run that a message started has it as its input", async () => {
  const client = await open(obedient());
  const first = await client.ask(support, "Hi");
  const { runId } = await client.send(first.runId, "And now?", { queue: "nextRun" });
  const tree = await client.trace(await settled(client, runId));
  expect(tree).toMatchObject({ trace_id: runId, inputs: { input: "And now?" } });
  expect(tree.child_runs[0]!.extra.metadata).toMatchObject({ thread_id: first.runId, earlier_runs: 1 });
});

test("a workflow shows its Steps and children, and a child alone is the same subtree", async () => {
  const client = await open(obedient());
  const inner = { name: "inner", steps: [{ id: "ask", kind: "agent", agent: agent("clerk"), input: "Hi" }] };
  const steps = [
    {
      id: "each",
      kind: "foreach",
      items: [1, 2],
      steps: [{ id: "find", kind: "tool", tool: "lookup", input: { n: { $ref: "item" } } }],
    },
    { id: "never", kind: "map", value: 1, when: { is: false } },
    { id: "flaky", kind: "tool", tool: "broken", retry: { times: 1, backoffSeconds: 0.01 }, onFailure: "continue" },
    { id: "nap", kind: "sleep", seconds: 0.01 },
    { id: "nested", kind: "workflow", workflow: inner },
    { id: "last", kind: "map", value: { ok: true } },
  ];
  const { runId } = await client.ask({ kind: "workflow", name: "flow", steps } as any, {});
  const tree = await client.trace(runId);
  expect(outline(tree)).toEqual({
    flow: [
      { each: [{ "each[0]": [{ "each[0].find": ["lookup"] }] }, { "each[1]": [{ "each[1].find": ["lookup"] }] }] },
      "never",
      { flaky: ["broken", "broken"] },
      { nap: ["sleep"] },
      { nested: [{ inner: [{ ask: [{ clerk: ["fake"] }] }] }] },
      "last",
    ],
  });
  expectSound(tree);
  const named = (name: string) => flat(tree).find((run) => run.name === name);
  expect(tree.outputs).toEqual({ output: { ok: true } });
  expect(named("each[1].find").outputs).toEqual({ output: { found: { n: 2 } } });
  expect(named("never").extra.metadata.outcome).toBe("skipped");
  expect(named("nested").outputs).toEqual({ output: "secret answer" });
  expect(named("flaky").error).toMatch(/^ToolFailed: .*secret trouble/);
  expect(names(named("flaky"))).toEqual(["start", "step_retried", "wait_opened", "wait_closed", "error"]);

  const unnumbered = (run: any) =>
    flat(run).map(({ execution_order, child_execution_order, child_runs, ...rest }) => rest);
  expect(unnumbered(await client.trace(named("clerk").id))).toEqual(unnumbered(named("clerk")));
});

test("1,200 children sort in the order that they began", async () => {
  const client = await open(obedient());
  const each = { id: "each", kind: "foreach", items: { $ref: "input" }, steps: [{ id: "one", kind: "map", value: 1 }] };
  const items = Array.from({ length: 1200 }, (_, index) => index);
  const tree = await client.trace(
    (await client.ask({ kind: "workflow", name: "wide", steps: [each] } as any, items)).runId,
  );
  expect(tree.child_runs[0]!.child_runs.map(({ name }) => name)).toEqual(items.map((index) => `each[${index}]`));
  expectSound(tree);
});

test("a trace larger than a reply comes whole, and only to its tenant", async () => {
  const client = await open(obedient());
  const input = "é".repeat(3_000_000);
  const { runId } = await client.ask(support, input);
  expect((await client.trace(runId)).inputs.input === input).toBe(true);
  await expect(client.trace(runId, { scope: { tenant: "other" } })).rejects.toMatchObject({ name: "AccessDenied" });
  await expect(client.trace(crypto.randomUUID())).rejects.toMatchObject({ name: "RunNotFound" });
});

test("a trace over the limit is refused by name", async () => {
  const client = await open(obedient());
  const steps = ["a", "b", "c", "d", "e", "f", "g"].map((id) => ({ id, kind: "map", value: { $ref: "input" } }));
  const { runId } = await client.ask(
    { kind: "workflow", name: "large", steps, output: 1 } as any,
    "x".repeat(30_000_000),
  );
  await expect(client.trace(runId)).rejects.toMatchObject({ name: "LimitExceeded", limit: "traceBytes" });
});
