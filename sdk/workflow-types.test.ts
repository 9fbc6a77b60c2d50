import { fileURLToPath } from "node:url";
import ts from "typescript";
import { expect, expectTypeOf, test } from "vitest";
import { z } from "zod";
import type { AgentSpec, WorkflowSpec } from "../core/spec/schema.js";
import { tool } from "../services/executor/tools/tool.js";
import { agent } from "./agent.js";
import type { InputOf, OutputOf } from "./draft.js";
import { expr, text, workflow } from "./workflow.js";

test("this file compiles, with an error wherever one is expected", { timeout: 240_000 }, () => {
  const file = fileURLToPath(import.meta.url);
  const root = fileURLToPath(new URL("..", import.meta.url));
  const { config } = ts.readConfigFile(`${root}tsconfig.json`, ts.sys.readFile);
  const { options } = ts.convertCompilerOptionsFromJson(config.compilerOptions, root);
  const program = ts.createProgram([file], { ...options, typeRoots: [`${root}node_modules/@types`] });
  const source = program.getSourceFile(file)!;
  const errors = program.getSemanticDiagnostics(source).map(({ start = 0, messageText }) => {
    return `${source.getLineAndCharacterOfPosition(start).line + 1}: ${ts.flattenDiagnosticMessageText(messageText, "\n")}`;
  });
  expect(errors).toEqual([]);
});

const outputOf = <Built>(_: Built) => expectTypeOf<OutputOf<Built>>();

function _onlyCompiled() {
  const find = tool({
    name: "find",
    description: "Finds an order.",
    input: z.object({
      id: z.string(),
      mode: z.enum(["quick", "full"]).optional(),
      page: z.object({ size: z.number() }).optional(),
    }),
    run: async () => ({ total: 5, paid: true, at: new Date(), note: "" as string | null, lines: [{ sku: "a" }] }),
  });
  const ping = tool({ name: "ping", description: "Pings.", run: () => {} });
  const writer = agent("writer").model("m");
  const judge = writer.outputSchema(z.object({ score: z.number() })).description("Judges.");
  const start = workflow("w").inputSchema(
    z.object({ id: z.string(), ids: z.array(z.string()), n: z.number().optional() }),
  );
  const found = start.tool("order", find, ({ input }) => ({ id: input.id, mode: "full" }));

  // Outputs flow on.
  outputOf(
    found.output(({ steps }) => ({ total: steps.order.total, at: steps.order.at, skus: [steps.order.lines[0].sku] })),
  ).toEqualTypeOf<{ total: number; at: string; skus: string[] }>();
  outputOf(found.map("n", ({ steps }) => steps.order.lines.length).build()).toEqualTypeOf<number>();
  outputOf(start.tool("p", ping).map("m", ({ steps }) => steps.p)).toEqualTypeOf<null>();
  outputOf(start.agent("a", writer, "Hello")).toEqualTypeOf<string>();
  outputOf(start.agent("a", judge.build(), ({ input }) => text`Judge ${input.id}`)).toEqualTypeOf<{ score: number }>();
  outputOf(start.agent("a", { name: "a", model: "m" }, "Hello")).toEqualTypeOf<unknown>();
  outputOf(start.sleep("s", ({ input }) => input.n)).toEqualTypeOf<null>();
  outputOf(start.map("m", 1 as number, { onFailure: "continue" })).toEqualTypeOf<number | null>();
  outputOf(start.agent("a", writer, "Hello", { when: ({ input }) => expr.exists(input.n) })).toEqualTypeOf<
    string | null
  >();
  outputOf(start.agent("a", writer, "Hello", { retry: { times: 2 } })).toEqualTypeOf<string>();
  outputOf(
    start.agent("a", writer, "", { onFailure: "continue" }).map("e", ({ errors }) => errors.a.code),
  ).toEqualTypeOf<string>();
  outputOf(found.map("m", ({ steps }) => expr.orElse(steps.order.note, "none"))).toEqualTypeOf<string>();
  outputOf(start.parallel("p", { a: (s) => s.agent("x", judge, ""), b: (s) => s.sleep("y", 1) })).toEqualTypeOf<{
    a: { score: number };
    b: null;
  }>();
  outputOf(
    found.branch("b", (b) =>
      b.when(
        ({ steps }) => steps.order.paid,
        (s) => s.agent("x", writer, ""),
      ),
    ),
  ).toEqualTypeOf<string | null>();
  outputOf(
    found.branch("b", (b) =>
      b
        .when(
          ({ steps }) => expr.greaterThan(steps.order.total, 3),
          (s) => s.agent("x", writer, ""),
        )
        .otherwise((s) => s.map("y", ({ steps }) => steps.order.total)),
    ),
  ).toEqualTypeOf<string | number>();
  outputOf(
    start.foreach(
      "f",
      ({ input }) => input.ids,
      (s) => s.map("m", ({ item, index }) => ({ item, index })),
    ),
  ).toEqualTypeOf<{ item: string; index: number }[]>();
  outputOf(
    found.foreach(
      "f",
      ({ steps }) => steps.order.lines,
      (s) => s.map("m", ({ line }) => line.sku),
      { as: "line", onItemFailure: "record", when: ({ steps }) => steps.order.paid },
    ),
  ).toEqualTypeOf<(string | { error: { code: string; message: string } })[] | null>();
  outputOf(
    start.foreach("f", [1, 2], (s) =>
      s.foreach(
        "g",
        ({ input }) => input.ids,
        (inner) => inner.map("m", ({ item }) => item),
      ),
    ),
  ).toEqualTypeOf<string[][]>();
  outputOf(
    start.loop(
      "l",
      (s) => s.agent("j", judge, ({ previous }) => previous),
      ({ steps, index }) => expr.any(expr.greaterThan(steps.j.score, 8), expr.equals(index, 3)),
      { initial: ({ input }) => input.id, maxIterations: 4 },
    ),
  ).toEqualTypeOf<{ score: number }>();

  // Children.
  const child = found.output(({ steps }) => steps.order.total).description("Totals.");
  expectTypeOf<InputOf<typeof child>>().toEqualTypeOf<{ id: string; ids: string[]; n?: number | undefined }>();
  outputOf(start.workflow("c", child, ({ input }) => input)).toEqualTypeOf<number>();
  outputOf(start.workflow("c", child.build(), { id: "a", ids: [] })).toEqualTypeOf<number>();
  expectTypeOf(child.build()).toExtend<WorkflowSpec>();
  expectTypeOf(
    writer
      .tools(find, "other", child, found, child.build())
      .subagents(judge, judge.build())
      .approvalSelectors(find, judge, "@all")
      .build(),
  ).toExtend<AgentSpec>();

  // What has no known type fits anywhere, and can be given one.
  const asked = start.human("ask", "Which?").tool("raw", "by_name", { any: "thing" });
  asked.tool("order", find, ({ steps }) => ({ id: steps.ask })).tool("again", find, ({ steps }) => steps.raw);
  asked.foreach(
    "f",
    ({ steps }) => steps.raw,
    (s) => s.tool("order", find, ({ item }) => ({ id: item.id! })),
  );
  asked.sleep("s", 1, {
    when: ({ steps }) => expr.all(steps.ask, expr.equals(steps.ask, "yes"), expr.lessThan(steps.raw, 3)),
  });
  outputOf(asked.map("m", ({ steps }) => expr.typed<{ id: string }>(steps.ask).id)).toEqualTypeOf<string>();
  found.tool("again", find, ({ steps }) => ({
    id: expr.orElse(steps.order.note, ""),
    page: { size: steps.order.total },
  }));

  const loose = tool({
    name: "loose",
    description: "",
    input: z.object({
      by: z.record(z.string(), z.int()),
      big: z.coerce.bigint(),
      all: z.array(z.object({ a: z.string() })),
    }),
    run: () => 1,
  });
  start.tool("t", loose, ({ input }) => ({ by: { a: input.n }, big: input.id, all: [{ a: input.id }] }));
  start.tool("t", "by_name", ({ input }) => ({ id: input.id }), { when: ({ input }) => expr.exists(input.n) });
  const long = start
    .map("s0", ({ input }) => ({ id: input.id }))
    .map("s1", ({ steps }) => ({ id: steps.s0.id }))
    .map("s2", ({ steps }) => ({ id: steps.s1.id }));
  outputOf(long).toEqualTypeOf<{ id: string }>();

  const echo = tool({
    name: "echo",
    description: "",
    input: z.object({ data: z.json() }),
    run: ({ data }) => ({ data }),
  });
  start.tool("a", echo, ({ input }) => ({ data: { ids: input.ids } })).tool("b", echo, ({ steps }) => steps.a);

  // @ts-expect-error a key in a list is unknown
  start.tool("t", loose, () => ({ by: {}, big: 1, all: [{ a: "", b: "" }] }));
  // @ts-expect-error no such Step
  found.map("m", ({ steps }) => steps.ordr);
  // @ts-expect-error no such field
  found.map("m", ({ steps }) => steps.order.totl);
  // @ts-expect-error no such field of the input
  start.map("m", ({ input }) => input.nope);
  // @ts-expect-error a Step does not see itself
  start.map("m", ({ steps }) => steps.m);
  // @ts-expect-error a Step within another is out of reach
  start.parallel("p", { a: (s) => s.sleep("x", 1) }).map("m", ({ steps }) => steps.x);
  // @ts-expect-error there is no item here
  start.map("m", ({ item }) => item);
  // @ts-expect-error the item has another name
  start.foreach("f", [1], (s) => s.map("m", ({ item }) => item), { as: "n" });
  // @ts-expect-error this Step cannot have an error
  found.map("m", ({ errors }) => errors.order.code);
  // @ts-expect-error the input is needed
  start.tool("t", find);
  // @ts-expect-error a key is missing
  start.tool("t", find, () => ({ mode: "full" }));
  // @ts-expect-error a key is unknown
  start.tool("t", find, ({ input }) => ({ id: input.id, mood: "full" }));
  // @ts-expect-error a key further in is unknown
  start.tool("t", find, ({ input }) => ({ id: input.id, page: { size: 1, from: 2 } }));
  // @ts-expect-error a number is not text
  start.tool("t", find, ({ input }) => ({ id: input.n }));
  // @ts-expect-error it may be null
  found.tool("t", find, ({ steps }) => ({ id: steps.order.note }));
  // @ts-expect-error not one of the words
  start.tool("t", find, { id: "a", mode: "slow" });
  // @ts-expect-error the child's input lacks a key
  start.workflow("c", child, { id: "a" });
  start.foreach(
    "f",
    // @ts-expect-error text is not a list
    ({ input }) => input.id,
    (s) => s.sleep("s", 1),
  );
  // @ts-expect-error text is not a number
  start.sleep("s", ({ input }) => input.id);
  // @ts-expect-error text is not a condition
  start.sleep("s", 1, { when: ({ input }) => input.id });
  // @ts-expect-error text cannot be compared with a number
  start.sleep("s", 1, { when: ({ input }) => expr.greaterThan(input.id, 3) });
  // @ts-expect-error text never equals a number
  start.sleep("s", 1, { when: ({ input }) => expr.equals(input.id, 3) });
  // @ts-expect-error a reference is not a number
  start.map("m", ({ input }) => input.n + 1);
  // @ts-expect-error no such option
  start.sleep("s", 1, { timeoutSeconds: 1, retries: 2 });
  // @ts-expect-error only a workflow has limits
  start.parallel("p", { a: (s) => s.limits({}) });
  // @ts-expect-error no Step follows the output
  child.sleep("s", 1);
  // @ts-expect-error an agent is not a tool
  writer.tools(judge);
  // @ts-expect-error a workflow is not a subagent
  writer.subagents(child);
}
