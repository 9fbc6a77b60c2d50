import fc from "fast-check";
import { expect, test } from "vitest";
import { SpecValidationError } from "../errors.js";
import { needsApproval } from "./approval.js";
import { BUILTIN_TOOL_NAMES } from "./names.js";
import { validateSpec } from "./validate.js";

const base = { name: "support", model: "fake" };
const tools = ["plain", { name: "bare" }, { name: "save", effect: "write" }, { name: "wipe", effect: "destructive" }];

function problems(fields, context) {
  try {
    validateSpec({ ...base, ...fields }, context);
  } catch (error) {
    expect(error).toBeInstanceOf(SpecValidationError);
    return error.problems;
  }
  return [];
}
const paths = (fields, context) => problems(fields, context).map(({ path }) => path);

test("problems of structure and of context come together", () => {
  const fields = { extra: 1, tools: [7, "lookup"], approvalSelectors: ["refund"] };
  expect(problems(fields, { tools: ["find"], models: ["small", "large"] })).toEqual([
    { path: "tools[0]", message: "must be a tool's name, a workflow, or an http, mcp or a2a tool" },
    { path: "extra", message: "is not a known key" },
    { path: "model", message: 'there is no model "fake" (models: small, large)' },
    { path: "tools[1]", message: 'there is no tool "lookup" (tools: find, ask_question, wait_for_event, sleep)' },
    { path: "approvalSelectors[0]", message: `"refund" is not one of this Spec's tools (tools: lookup)` },
  ]);
});

test("a list that is left out is not checked, and an empty one is", () => {
  expect(paths({ tools: ["a"], approvalSelectors: ["@destructive"] })).toEqual([]);
  expect(paths({ tools: ["a"], model: { name: "m" } }, { tools: [], models: [] })).toEqual(["model.name", "tools[0]"]);
});

test("a long list of what exists is cut short", () => {
  const models = Array.from({ length: 500 }, (_, i) => `m${i}`);
  expect(problems({}, { models })[0].message).toMatch(/m9 and 490 more\)$/);
});

test("built-in tools always exist, as reads", () => {
  expect(paths({ tools: [...BUILTIN_TOOL_NAMES], approvalSelectors: ["@destructive"] }, { tools: [] })).toEqual([]);
});

test.each([
  [{ tools: ["plain", "bare"] }, [], []],
  [{ tools: ["plain", "bare", "save", "wipe"] }, [], ["tools[0]", "tools[1]"]],
  [{ tools: ["plain"], approvalSelectors: ["@destructive"] }, [], ["tools[0]"]],
  [{ tools: ["plain"] }, ["@destructive"], ["tools[0]"]],
  [{ tools: ["plain", "bare"], approvalSelectors: ["plain"] }, [], ["tools[1]"]],
  [{ tools: ["plain", "wipe"], approvalSelectors: ["@write"] }, [], []],
  [{ tools: ["plain", "wipe"] }, ["plain", "elsewhere"], []],
])("%j under the runtime's %j leaves %j silently ungated", (fields, approvalSelectors, refused) => {
  expect(paths(fields, { tools, approvalSelectors })).toEqual(refused);
});

test("once any call needs approval, every tool of an accepted Spec is declared or gated", () => {
  const names = ["plain", "bare", "save", "wipe"];
  const selectors = fc.subarray([...names, "@destructive", "@write", "@all"], { maxLength: 2 });
  let accepted = 0;
  fc.assert(
    fc.property(fc.subarray(names), selectors, selectors, (granted, own, runtime) => {
      if (paths({ tools: granted, approvalSelectors: own }, { tools, approvalSelectors: runtime }).length > 0) return;
      const gated = (name) =>
        needsApproval({ name, effect: name === "wipe" ? "destructive" : "write" }, [...own, ...runtime]);
      if (!granted.some(gated)) return;
      accepted++;
      expect(granted.filter((name) => (name === "plain" || name === "bare") && !gated(name))).toEqual([]);
    }),
    { seed: 4, numRuns: 500 },
  );
  expect(accepted).toBeGreaterThan(50);
});

test("anything at all is accepted or refused with problems", () => {
  const field = fc.anything({ withBigInt: true, maxDepth: 2 });
  fc.assert(
    fc.property(fc.record({ model: field, tools: field, approvalSelectors: field, limits: field }), (fields) => {
      for (const problem of problems(fields, { tools, models: ["fake"] })) expect(problem.path).not.toBe("");
    }),
    { seed: 5, numRuns: 300 },
  );
});
