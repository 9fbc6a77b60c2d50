import { expect, test } from "vitest";
import { SpecValidationError } from "../errors.js";
import { DELEGATION_DEPTH_MAX } from "../limits.js";
import { validateSpec } from "./validate.js";

const agent = (name, fields = {}) => ({ name, description: "Helps.", model: "m", ...fields });
const flow = (name, steps, fields = {}) => ({ kind: "workflow", name, description: "Works.", steps, ...fields });
const call = (tool) => ({ id: tool, kind: "tool", tool });
const ask = (agent) => ({ id: agent.name, kind: "agent", agent, input: "" });
const nap = { id: "nap", kind: "sleep", seconds: 1 };

function problems(spec, context?) {
  try {
    validateSpec(spec, context);
  } catch (error) {
    if (!(error instanceof SpecValidationError)) throw error;
    return error.problems.map(({ path, message }) => `${path}: ${message}`);
  }
  return [];
}
const paths = (spec, context?) => problems(spec, context).map((problem) => problem.split(":")[0]);

test("unknown tools and models are found at any depth", () => {
  const spec = flow("w", [
    call("fnd"),
    { id: "p", kind: "parallel", branches: { a: [ask(agent("a", { model: "x", tools: ["gone"] }))] } },
  ]);
  expect(problems(spec, { tools: ["find"], models: ["m"] })).toEqual([
    'steps[0].tool: there is no tool "fnd"; did you mean "find"?',
    'steps[1].branches.a[0].agent.model: there is no model "x" (models: m)',
    'steps[1].branches.a[0].agent.tools[0]: there is no tool "gone" (tools: find, ask_question, wait_for_event, sleep)',
  ]);
});

test("what a model can call has a name of its own and a description", () => {
  const tools = ["find", flow("find", [nap]), flow("w", [nap], { description: " ", inputSchema: { type: "array" } })];
  const subagents = [agent("w"), agent("two words"), agent("sleep"), agent("b", { description: undefined })];
  expect(problems(agent("a", { tools, subagents }))).toEqual([
    'tools[1].name: another tool or subagent is named "find"',
    "tools[2].description: is required, as the model chooses what to call by it",
    'tools[2].inputSchema.type: must be "object" in a tool, as providers take no other',
    'subagents[0].name: another tool or subagent is named "w"',
    "subagents[1].name: must be a letter followed by up to 63 letters, digits, _ or -, as the model calls it by name",
    "subagents[2].name: is the name of a built-in tool",
    "subagents[3].description: is required, as the model chooses what to call by it",
  ]);
  expect(problems(flow("any name", [{ ...ask({ name: "two words", model: "m" }), id: "a" }]))).toEqual([]);
});

test("a child's tools are at most those of every agent above it", () => {
  const waits = [nap, { id: "h", kind: "human", question: "?" }, { id: "e", kind: "wait", event: "e" }];
  const inner = flow("w", [...waits, call("find"), call("wipe"), ask(agent("c", { tools: ["find", "ask_question"] }))]);
  const spec = (tools) => agent("top", { tools, subagents: [agent("mid", { tools: ["find", "wipe", inner] })] });
  expect(paths(spec(["find"]))).toEqual([
    "subagents[0].tools[1]",
    "subagents[0].tools[2].steps[4].tool",
    "subagents[0].tools[2].steps[5].agent.tools[1]",
  ]);
  expect(problems(spec(["find", "wipe", "ask_question"]))).toEqual([
    `subagents[0].tools[2].steps[5].agent.tools[1]: the agent "mid" above does not have "ask_question", and a child's tools are at most its parent's`,
  ]);
  expect(problems(inner)).toEqual([]);
});

test("delegation is only so deep", () => {
  const chain = (depth) => (depth === 0 ? agent("a") : agent("a", { subagents: [chain(depth - 1)] }));
  expect(problems(chain(DELEGATION_DEPTH_MAX))).toEqual([]);
  expect(problems(flow("w", [ask(chain(DELEGATION_DEPTH_MAX + 1))]))).toEqual([
    "steps[0].agent.subagents[0].subagents[0].subagents[0]: children may be at most 3 levels deep",
  ]);
});

test("a selector names a tool or subagent at or below its Spec", () => {
  const lead = agent("lead", {
    tools: ["find", flow("sub", [nap])],
    subagents: [agent("aide")],
    approvalSelectors: ["save"],
  });
  const approvalSelectors = ["save", "find", "sub", "aide", "lead", "nap"];
  expect(paths(flow("w", [call("save"), ask(lead)], { approvalSelectors }))).toEqual([
    "approvalSelectors[4]",
    "approvalSelectors[5]",
    "steps[1].agent.approvalSelectors[0]",
  ]);
});

test.each([
  [[], [], [], []],
  [[], [], ["wipe"], ["steps[0].tool", "steps[1].agent.tools[0]"]],
  [[], ["plain"], [], ["steps[0].tool"]],
  [["plain"], [], ["wipe"], []],
  [["@write"], [], ["wipe"], []],
  [["@destructive"], [], [], ["steps[0].tool", "steps[1].agent.tools[0]"]],
])("%j above and %j below, with %j, leave %j silently ungated", (above, below, more, refused) => {
  const child = agent("a", { tools: ["plain", ...more], approvalSelectors: below });
  const spec = flow("w", [call("plain"), ask(child)], { approvalSelectors: above });
  expect(paths(spec, { tools: ["plain", { name: "wipe", effect: "destructive" }] })).toEqual(refused);
});

test("every model under a maxCost has a price", () => {
  const limits = { maxCost: 1 };
  const capped = agent("b", { model: "paid", limits, subagents: [agent("c")] });
  const spec = flow("w", [ask(agent("a")), ask(capped)]);
  expect(problems(spec, { pricedModels: ["paid"] })).toEqual([
    'steps[1].agent.subagents[0].model: "m" has no price, so steps[1].agent.limits.maxCost could not be kept',
  ]);
  expect(paths({ ...spec, limits }, { pricedModels: [] })).toHaveLength(3);
  expect(problems(spec)).toEqual([]);
});

test("the patterns of one Spec are bounded together, and a repeated schema counts once", () => {
  const spec = (titleOf) =>
    flow(
      "w",
      Array.from({ length: 30 }, (_, i) =>
        ask(agent(`a${i}`, { outputSchema: { title: titleOf(i), pattern: "a{1000}".repeat(9) } })),
      ),
    );
  expect(problems(spec(() => "same"))).toEqual([]);
  expect(problems(spec(String)).at(-1)).toMatch(/^steps\[29\].agent.outputSchema.pattern: comes after more patterns/);
});
