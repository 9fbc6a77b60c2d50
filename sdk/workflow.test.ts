import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { InvalidArgument, SpecValidationError } from "../core/errors.js";
import { parseSpec } from "../core/spec/version.js";
import { evaluate } from "../core/workflow/values.js";
import { ToolRegistry } from "../services/executor/tools/registry.js";
import { tool } from "../services/executor/tools/tool.js";
import { agent } from "./agent.js";
import { expr, text, workflow } from "./workflow.js";

const toolNamed = (name) => tool({ name, description: "Does it.", run: () => 1 });
const valueOf = (callback) => workflow("w").map("m", callback).build().steps[0].value;

test("the builder gives the Spec that one would write", () => {
  const built = workflow("refunds")
    .description("Refunds orders.")
    .inputSchema(z.object({ id: z.string() }))
    .limits({ maxCost: 1 })
    .limits({ maxSteps: 50 })
    .approvalSelectors("find")
    .tool("order", toolNamed("find"), ({ input }) => ({ id: input.id }), { retry: { times: 2 }, onFailure: "continue" })
    .agent("say", agent("writer").model("m"), ({ steps }) => text`Total ${steps.order.total} of ${3}`, {
      when: ({ errors }) => expr.not(expr.exists(errors.order)),
    })
    .workflow("sub", workflow("inner").sleep("nap", 1))
    .parallel("both", { a: (s) => s.wait("paid", "paid"), b: (s) => s.human("ask", "Why?", { timeoutSeconds: 9 }) })
    .branch("pick", (cases) =>
      cases
        .when(
          ({ steps }) => expr.all(steps.order.paid, expr.any(expr.equals(steps.say, "ok"), expr.lessThan(1, 2))),
          (s) => s.tool("t", "ping"),
        )
        .otherwise((s) => s.map("none", expr.literal({ $a: 1 }))),
    )
    .foreach(
      "each",
      ({ steps }) => steps.order.lines,
      (s) => s.map("m", ({ line, index }) => [line["unit price"], index]),
      { as: "line", concurrency: 2 },
    )
    .loop(
      "again",
      (s) => s.map("n", ({ previous }) => previous),
      ({ index }) => expr.greaterThan(index, 2),
      { initial: ({ input }) => input.id, maxIterations: 5 },
    )
    .output(({ steps }) => ({ first: expr.orElse(steps.each[0], null) }))
    .build();

  expect(built).toStrictEqual(
    parseSpec(`
      kind: workflow
      name: refunds
      description: Refunds orders.
      inputSchema: { type: object, properties: { id: { type: string } }, required: [id] }
      limits: { maxCost: 1, maxSteps: 50 }
      approvalSelectors: [find]
      steps:
        - { id: order, kind: tool, tool: find, input: { id: { $ref: input.id } }, retry: { times: 2 }, onFailure: continue }
        - id: say
          kind: agent
          agent: { name: writer, model: m }
          input: { $text: "Total {{steps.order.total}} of 3" }
          when: { not: { exists: errors.order } }
        - { id: sub, kind: workflow, workflow: { name: inner, steps: [{ id: nap, kind: sleep, seconds: 1 }] } }
        - id: both
          kind: parallel
          branches:
            a: [{ id: paid, kind: wait, event: paid }]
            b: [{ id: ask, kind: human, question: "Why?", timeoutSeconds: 9 }]
        - id: pick
          kind: branch
          cases:
            - when: { all: [is: { $ref: steps.order.paid }, any: [equals: [$ref: steps.say, ok], lessThan: [1, 2]]] }
              steps: [{ id: t, kind: tool, tool: ping }]
          otherwise: [{ id: none, kind: map, value: { $literal: { $a: 1 } } }]
        - id: each
          kind: foreach
          items: { $ref: steps.order.lines }
          as: line
          concurrency: 2
          steps: [{ id: m, kind: map, value: [$ref: 'line["unit price"]', $ref: index] }]
        - id: again
          kind: loop
          steps: [{ id: n, kind: map, value: { $ref: previous } }]
          until: { greaterThan: [$ref: index, 2] }
          initial: { $ref: input.id }
          maxIterations: 5
      output: { first: { $ref: "steps.each[0]", default: null } }
    `),
  );
});

test("an agent takes workflows, subagents and a schema, built or not", () => {
  const flow = workflow("flow").description("Naps.").sleep("nap", 1);
  const aide = agent("aide").description("Helps.").model("m");
  const lead = agent("lead").model("m").tools("find");
  const built = lead
    .tools(flow)
    .subagents(aide)
    .approvalSelectors(aide, flow.build())
    .outputSchema(z.array(z.string()))
    .build();
  expect(built).toStrictEqual({
    name: "lead",
    model: { name: "m" },
    tools: ["find", flow.build()],
    subagents: [aide.build()],
    approvalSelectors: ["aide", "flow"],
    outputSchema: { type: "array", items: { type: "string" } },
  });
  const fromSpecs = lead.tools(flow.build()).subagents({ name: "aide", description: "Helps.", model: "m" });
  expect(fromSpecs.approvalSelectors("aide", "flow").outputSchema(built.outputSchema).build()).toStrictEqual(built);
  expect(() => lead.outputSchema(z.date())).toThrow(/The outputSchema has no JSON Schema/);
});

test("one builder can be the base of several Specs", () => {
  const base = workflow("w").sleep("a", 1);
  const [b, c] = [base.sleep("b", 1), base.sleep("c", 1)];
  base.build().steps.pop();
  expect([base, b, c].map((it) => it.build().steps.map(({ id }) => id))).toEqual([["a"], ["a", "b"], ["a", "c"]]);
});

test("the registry gets the tools of Steps and children at any depth", () => {
  const registry = new ToolRegistry();
  const [a, b, c, d] = ["a", "b", "c", "d"].map(toolNamed);
  workflow("w", { registry })
    .tool("a", a)
    .foreach("f", [], (s) => s.branch("pick", (cases) => cases.when({ is: true }, (s) => s.tool("b", b))))
    .agent("x", agent("x").model("m").tools(c, a).build(), "")
    .workflow("y", workflow("y").parallel("p", { one: (s) => s.tool("d", d) }));
  expect(registry.tools).toEqual([a, b, c, d]);
});

test("build lists problems by their path in the whole Spec", () => {
  const builder = workflow("w")
    .agent("a", agent("a"), ({ steps }) => steps.later, { retries: 2 })
    .map("m", { at: NaN });
  expect(() => builder.build()).toThrow(SpecValidationError);
  expect(() => builder.build()).toThrow(
    /steps\[0\].agent.model: is required\n.*retries: .*\n.*value.at: .*NaN\n.*input.\$ref: "steps.later"/,
  );
  class Money {
    cents = 1;
  }
  for (const odd of [new Date(0), new Money()])
    expect(() => valueOf({ odd })).toThrow(/steps\[0\].value.odd: must be plain JSON/);
  const cycle = { list: [] };
  cycle.list.push(cycle, cycle);
  expect(() => valueOf(cycle)).toThrow(/holds itself/);
});

test.each([
  ({ input }) => `Order ${input.id}`,
  ({ input }) => input.id + 1,
  ({ input }) => input.id > 3,
  ({ input }) => ({ ...input.id }),
  ({ input }) => [...input.id],
  ({ input }) => JSON.stringify(input.id),
  ({ input }) => input.id.map(String),
  ({ input }) => ({ [input.id]: 1 }),
])("%s says that a reference is no value", (callback) => {
  expect(() => valueOf(callback)).toThrow(InvalidArgument);
  expect(() => valueOf(callback)).toThrow(/^input\.id\S* stands for a value that exists only once the workflow runs/);
});

test("other slips are named", () => {
  const flow = workflow("w");
  expect(() => flow.sleep("s", 1, { when: ({ input }) => input.a === 1 })).toThrow(/use expr.equals/);
  expect(() => flow.tool("t", "find", () => {})).toThrow(/A callback gave no value/);
  expect(() => flow.parallel("p", { a: (s) => void s.sleep("s", 1) })).toThrow(/Expected the builder/);
  expect(() => valueOf(({ input }) => text`${expr.orElse(input.a, "")}`)).toThrow(/text takes a plain reference/);
  expect(() => valueOf(text`${"{"}${"{input.secret}}"}`)).toThrow(/A text cannot hold \{\{/);
});

test("a reference reaches any key, and words stay words", () => {
  const key = fc.oneof(
    fc.string({ unit: "grapheme" }),
    fc.constantFrom("length", "name", "then", "0", "007", "a}}b", "$ref", "__proto__"),
  );
  const words = fc.string({ unit: fc.constantFrom("{", "}", "a", " ") }).filter((it) => !it.includes("{{"));
  fc.assert(
    fc.property(fc.array(key, { maxLength: 4 }), words, (keys, words) => {
      const data = keys.reduceRight((inner, key) => ({ [key]: inner }), "found");
      const value = valueOf(({ input }) => {
        const ref = keys.reduce((holder, key) => holder[key], input);
        return [ref, text`${words}${text`${ref}${words}`}`];
      });
      expect(evaluate(value, () => data)).toEqual(["found", `${words}found${words}`]);
    }),
    { seed: 11, numRuns: 300 },
  );
});
