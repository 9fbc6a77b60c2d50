import { expect, test } from "vitest";
import { agent, tool } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { sessions } from "./stage.js";

const open = sessions();
const LINES = Array.from({ length: 20_000 }, (_, n) => `line ${n}: 🙂 ${n === 12_345 ? "NEEDLE" : "hay"}`).join("\n");
const spec = agent("reader").model("fake").tools("dump");
const dumping = (text) => tool({ name: "dump", description: "Gives it all.", effect: "read", run: () => text });
const handleIn = ({ messages }) => /handle ([\w:-]+)/.exec(JSON.stringify(messages))[1];
const read = (input) => (request) => ({
  toolCalls: [{ name: "read_tool_output", arguments: { handle: handleIn(request), ...input } }],
});

/** Dumps, takes each step in turn and stops. Gives the results that the model saw. */
async function run(text, steps, builder = spec) {
  const script = [() => ({ toolCalls: [{ name: "dump" }] }), ...steps];
  const model = new FakeModel((request) => script.shift()?.(request) ?? { text: "Done." });
  const s = await open(model, { tools: [dumping(text)] });
  const { runId } = await s.ask(builder.build(), "Go.");
  const results = model.requests.at(-1).messages.filter(({ role }) => role === "tool");
  return { s, model, script, runId, results };
}

test("a result at the limit is shown whole, with no further tool", async () => {
  const { results, model } = await run("x".repeat(32 * 1024), []);
  expect(results[0].content).toHaveLength(32 * 1024);
  expect(model.requests.at(-1).tools.map(({ name }) => name)).toEqual(["dump"]);
});

test("a longer one is a preview and a handle for the model, and whole in the report", async () => {
  const { s, runId, results, model } = await run(LINES, [read({ pattern: "(?i)^line \\d+: .* needle$" })]);
  expect(Buffer.byteLength(results[0].content)).toBeLessThan(5000);
  expect(results[0].content).toMatch(/line 0:[^]*line 19999:/);
  expect(model.requests[1].tools.map(({ name }) => name)).toEqual(["dump", "read_tool_output"]);
  expect(results[1].content).toMatch(
    new RegExp(`^\\[1 found. There are no more.\\]\\nAt ${LINES.indexOf("line 12345")}: `),
  );
  expect((await s.report(runId)).toolCalls).toMatchObject([
    { result: LINES },
    { name: "read_tool_output", outcome: "ok" },
  ]);
});

test("the pages add up to the result", async () => {
  const text = LINES.slice(0, 12_000).toWellFormed();
  const next = (request) => {
    const offset = /Go on at offset (\d+)/.exec(request.messages.at(-1).content)?.[1];
    return offset ? read({ offset: Number(offset) })(request) : undefined;
  };
  const { results } = await run(text, [read({}), ...Array(20).fill(next)], spec.limits({ maxShownBytes: 2000 }));
  expect(
    results
      .slice(1)
      .map(({ content }) => content.slice(content.indexOf("\n") + 1))
      .join(""),
  ).toBe(text);
  for (const { content } of results) expect(Buffer.byteLength(content)).toBeLessThanOrEqual(2000);
});

test("a pattern that would backtrack for ever is answered, and one that RE2 lacks is an error", async () => {
  const patterns = ["(a+)+b", "(?=a)", "a{1000}a{1000}a{1000}", "a"];
  const { results } = await run(
    "a".repeat(200_000),
    patterns.map((pattern) => read({ pattern })),
  );
  expect(results.slice(1).map(({ content }) => content.split("\n")[0])).toEqual([
    "[0 found. There are no more.]",
    expect.stringContaining("Lookarounds"),
    expect.stringContaining("repeats too much"),
    "[40 found. Search on at offset 40.]",
  ]);
});

test("a handle holds in later Runs of its Thread, and an invented one or another Thread's is an error", async () => {
  const { s, model, script, runId } = await run(LINES, []);
  const handle = handleIn(model.requests.at(-1));
  const asks = (it) => () => ({
    toolCalls: [{ name: "read_tool_output", arguments: { handle: it, pattern: "NEEDLE" } }],
  });
  const tryHandle = async (it, options) => {
    script.push(asks(it));
    return (await s.report((await s.ask(spec.build(), "Again.", options)).runId)).toolCalls[0];
  };
  expect(await tryHandle(handle, { continues: runId })).toMatchObject({
    outcome: "ok",
    result: expect.stringContaining("NEEDLE"),
  });
  const refused = { outcome: "error", result: expect.stringContaining("No result has that handle") };
  expect(await tryHandle(handle, {})).toMatchObject(refused);
  for (const invented of ["result-1", `${runId}:9`, `${crypto.randomUUID()}:1`])
    expect(await tryHandle(invented, { continues: runId })).toMatchObject(refused);
});
