import fc from "fast-check";
import { expect, test } from "vitest";
import { mcpToolName } from "./mcp-tools.js";
import { TOOL_NAME } from "./names.js";
import { permittedTo } from "./narrow.js";
import { validateSpec } from "./validate.js";

function problemsOf(spec, context = {}) {
  try {
    validateSpec({ name: "a", ...(!spec.steps && { model: "m" }), ...spec }, context);
    return [];
  } catch (error) {
    return error.problems.map(({ path, message }) => `${path}: ${message}`);
  }
}
const crm = { kind: "mcp", name: "crm" };
const url = "https://mcp.example.com/mcp";

test("any two tools of a server get two names that every provider takes", () => {
  const tool = fc.oneof(fc.string({ unit: "binary", maxLength: 200 }), fc.stringMatching(/^a{50,70}[./_]?$/));
  fc.assert(
    fc.property(fc.constantFrom("a", "s".repeat(32)), fc.uniqueArray(tool), (server, tools) => {
      const names = tools.map((name) => mcpToolName(server, name));
      expect(names.filter((name) => !TOOL_NAME.test(name) || !name.startsWith(`${server}__`))).toEqual([]);
      expect(new Set(names).size).toBe(tools.length);
    }),
    { seed: 1 },
  );
});

test.each([
  [{ name: "a__b" }, "tools[0].name: must be a letter"],
  [{ command: "sh" }, "command"],
  [{ url: "file:///etc/passwd" }, "tools[0].url: must be an http"],
  [{ headers: { "x-a": "b" } }, "tools[0].headers: needs a url"],
  [{ url, headers: { authorization: "Bearer x" } }, "must name a secret"],
  [{ url, oauth: { clientId: "c" } }, "tools[0].oauth: needs a redirectUrl"],
  [{ url, oauth: { clientId: "c", clientSecret: "hunter2" } }, "must name a secret"],
])("the entry %j is refused", (more, problem) => {
  expect(problemsOf({ tools: [{ ...crm, ...more }] })).toEqual([expect.stringContaining(problem)]);
});

test("an operator's server must exist and be permitted, and a tenant's own need not", () => {
  expect(problemsOf({ tools: [crm] }, { mcpServers: ["crn"] })).toEqual([
    expect.stringMatching(/^tools\[0\].name: there is no MCP server "crm".*crn/),
  ]);
  expect(problemsOf({ tools: [crm] }, { mcpServers: ["crm"] })).toEqual([]);
  expect(problemsOf({ tools: [{ ...crm, url }] }, { mcpServers: [] })).toEqual([]);
  const context = { mcpServers: ["crm", "hr"], permitted: permittedTo("t", { t: { patterns: ["crm__find"] } }) };
  expect(problemsOf({ tools: [crm] }, context)).toEqual([]);
  expect(
    problemsOf(
      {
        tools: [
          { ...crm, tools: ["find", "drop"] },
          { ...crm, name: "hr" },
        ],
      },
      context,
    ),
  ).toEqual([
    'tools[0].tools[1]: this tenant is not permitted the tool "crm__drop"',
    'tools[1].name: this tenant is not permitted the MCP server "hr"',
  ]);
});

test("selectors and Steps may name the tools that an entry can stand for, and no others", () => {
  const tools = [{ ...crm, tools: ["find"] }];
  expect(problemsOf({ tools, approvalSelectors: ["crm", "crm__find"] })).toEqual([]);
  expect(problemsOf({ tools: [crm], approvalSelectors: ["crm__any"] })).toEqual([
    expect.stringContaining("must list it"),
  ]);
  expect(problemsOf({ tools, approvalSelectors: ["crm__fnd"] })).toHaveLength(1);
  const steps = (tool) => ({ kind: "workflow", tools, steps: [{ kind: "tool", id: "s", tool }] });
  expect(problemsOf(steps("crm__find"), { tools: [] })).toEqual([]);
  expect(problemsOf(steps("crm__other"), { tools: [] })).toHaveLength(1);
});

test("no other tool may have a name that the server could list", () => {
  const http = { kind: "http", name: "crm__drop", description: "Drops.", method: "DELETE", url };
  const clash = 'could also be the name of a tool of the MCP server "crm"';
  expect(problemsOf({ tools: ["crm__own", crm, http] })).toEqual([`tools[0]: ${clash}`, `tools[2].name: ${clash}`]);
  expect(problemsOf({ tools: ["crm__own", { ...crm, tools: ["find"] }, http] })).toEqual([]);
});
