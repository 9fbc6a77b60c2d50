import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { SpecValidationError } from "../errors.js";
import { misfitOf } from "../json-schema.js";
import { evaluate } from "../workflow/values.js";
import { validateSpec } from "./validate.js";

const ref = ($ref) => ({ $ref });
const map = (id, value, more = {}) => ({ id, kind: "map", value, ...more });
const schemaOf = (type) => JSON.parse(JSON.stringify(z.toJSONSchema(type, { io: "input" })));

function problems(fields, context?) {
  try {
    validateSpec({ kind: "workflow", name: "w", ...fields }, context);
  } catch (error) {
    if (!(error instanceof SpecValidationError)) throw error;
    return error.problems.map(({ path, message }) => `${path}: ${message}`);
  }
  return [];
}

const Tree = z.object({
  label: z.string(),
  get kids() {
    return z.array(Tree);
  },
});
const inputSchema = schemaOf(
  z.object({
    orderId: z.string(),
    lines: z.array(z.object({ sku: z.string() })).nullable(),
    pet: z.union([z.object({ lives: z.int() }), z.object({ tricks: z.int() })]),
    pair: z.tuple([z.string(), z.object({ a: z.int() })]),
    open: z.looseObject({}),
    byName: z.record(z.string(), z.object({ a: z.int() })),
    tree: Tree,
  }),
);
const agent = { name: "a", model: "m" };
const steps = [
  { id: "find", kind: "tool", tool: "find", onFailure: "continue" },
  { id: "say", kind: "agent", agent, input: "" },
  { id: "judge", kind: "agent", agent: { ...agent, outputSchema: schemaOf(z.object({ score: z.int() })) }, input: "" },
  { id: "sub", kind: "workflow", workflow: { name: "s", steps: [map("find", 1)], output: { done: ref("input") } } },
  { id: "both", kind: "parallel", branches: { left: [map("l1", 1), map("l2", { a: 1 })], right: [map("r", 1)] } },
  {
    id: "pick",
    kind: "branch",
    cases: [{ when: { is: true }, steps: [map("c", { a: 1 })] }],
    otherwise: [map("o", { b: 1 })],
  },
  { id: "each", kind: "foreach", items: ref("input.lines"), onItemFailure: "record", steps: [map("e", ref("item"))] },
  { id: "again", kind: "loop", steps: [map("g", { n: ref("index") })], until: { is: true } },
  { id: "nap", kind: "sleep", seconds: 1 },
  map("made", { lit: { $literal: { $x: 1 } }, or: { $ref: "input.tree", default: { other: 1 } } }),
];
const outputProblems = (path) => problems({ inputSchema, steps, output: ref(path) });

test.each(
  `input.lines[3].sku input.lines.length input.lines.0 input.pet.lives input.pet.tricks input.pair[1].a input.open.any.thing
   input.byName.x.a input.tree.kids[0].kids[1].label steps.find.any[0] errors.find.code errors.say steps.judge.score
   steps.sub.done.any steps.both.left.a steps.pick.a steps.pick.b steps.each[0].sku steps.each[0].error.message
   steps.each.length steps.again.n steps.nap steps.made.lit.$x steps.made.or.other steps.made.or.label steps["find"]`.split(
    /\s+/,
  ),
)("%s can exist", (path) => {
  expect(outputProblems(path)).toEqual([]);
});

test.each([
  ["input.orderID", 'there can be no "orderID" in an object; did you mean "orderId"?'],
  ["input.order_id", 'did you mean "orderId"?'],
  ["input.orderId.length", 'there can be no "length" in text'],
  ["input.lines.sku", 'there can be no "sku" in a list or null'],
  ["input.pet.trick", 'did you mean "tricks"?'],
  ["input.pair[2]", "there can be no [2] in a list"],
  ["input.byName.x.b", "(keys: a)"],
  ["input.tree.kids[0].kids[1].lable", 'did you mean "label"?'],
  ["inptu", 'did you mean "input"?'],
  ["constructor", 'no path starts with "constructor" (here: input, steps, errors)'],
  ["find.id", "a Step's output is at steps.find"],
  ["steps", "a Step's id must follow steps"],
  ["steps.fnid", 'did you mean "find"?'],
  ["steps.l2", 'no Step "l2" is in reach'],
  ["steps.say.text", "in text"],
  ["steps.judge.scor", 'did you mean "score"?'],
  ["steps.sub.other", "(keys: done)"],
  ["steps.both.middle", "(keys: left, right)"],
  ["steps.pick.c", "there can be no"],
  ["steps.each[0].error.stack", "(keys: code, message)"],
  ["steps.again[0]", "there can be no [0] in an object"],
  ["steps.nap.a", "in null"],
  ["errors.say.code", 'only a Step with onFailure: "continue" can have an error'],
  ["item", "item exists only within a foreach"],
  ["index", "index exists only within"],
  ["previous", "previous exists only within a loop"],
  ["input..a", "this is not a path"],
])("%s cannot exist", (path, words) => {
  const found = outputProblems(path);
  expect(found).toEqual([expect.stringContaining(words)]);
  expect(found[0]).toMatch(/^output\.\$ref: /);
});

/** Of these paths, the ones that a Value may use where `place` puts it. */
const seen = (paths, place) =>
  paths
    .split(" ")
    .filter((path) => problems({ steps: place(ref(path)) }).length === 0)
    .join(" ");

test("a Value sees the earlier Steps of its list and of the lists around it", () => {
  const place = (value) => [
    map("a", 1),
    { id: "p", kind: "parallel", branches: { x: [map("b", 1)], y: [map("c", 1), map("d", value), map("e", 1)] } },
    map("f", 1),
  ];
  expect(seen([..."apbcdef"].map((id) => `steps.${id}`).join(" "), place)).toBe("steps.a steps.c");
});

test("an item is that of the nearest foreach of its name", () => {
  const each = (id, items, inner, as?) => ({ id, kind: "foreach", items, as, steps: [inner] });
  const paths = "item.a item.b item.c row.a row.b index index.a";
  const nested = (value) => [
    each("x", [{ a: 1 }], each("y", [{ b: 1 }], each("z", [{ c: 1 }], map("m", value)), "row")),
  ];
  expect(seen(paths, nested)).toBe("item.c row.b index");
  expect(seen(paths, (value) => [each("x", [{ a: 1 }], map("m", value), "row")])).toBe("row.a index");
  expect(seen(paths, (value) => [each("x", [{ a: 1 }], each("y", [value], map("m", 1)), "item")])).toBe("item.a index");
  expect(seen(paths, (value) => [each("x", [], map("m", value))])).toBe("item.a item.b item.c index");
  expect(seen(paths, (value) => [each("x", [value], map("m", 1))])).toBe("");
});

test("a loop's Steps and its condition see the last iteration", () => {
  const paths = "previous.first previous.last previous.mid steps.a steps.b steps.l index";
  const loop = (value, until, initial = { first: 1 }) => [
    {
      id: "l",
      kind: "loop",
      initial,
      steps: [map("a", { mid: value }), map("b", { last: 1 })],
      until: { equals: [until, 1] },
    },
  ];
  expect(seen(paths, (value) => loop(value, 1))).toBe("previous.first previous.last index");
  expect(seen(paths, (value) => loop(1, value))).toBe("previous.first previous.last steps.a steps.b index");
  expect(seen(paths, (value) => loop(1, 1, value))).toBe("");
});

test("a nested workflow sees nothing of its parent", () => {
  const place = (value) => [
    map("a", 1),
    { id: "w", kind: "workflow", workflow: { name: "n", steps: [map("m", value)] } },
  ];
  expect(seen("steps.a input.any", place)).toBe("input.any");
});

test.each([
  [
    'steps[1].branches.a[0].id: another Step has the id "s"',
    { id: "p", kind: "parallel", branches: { a: [map("s", 1)] } },
  ],
  ['steps[1].value.$text: "steps.t": no Step', map("m", { $text: "{{steps.s}} {{ steps.t }}" })],
  ["steps[1].value.$text: has a {{ that no }} closes", map("m", { $text: "{{steps.s}" })],
  ['steps[1].value.default.$ref: "nope"', map("m", { $ref: "input", default: ref("nope") })],
  ['steps[1].when.all[0].not.exists: "steps.m"', map("m", 1, { when: { all: [{ not: { exists: "steps.m" } }] } })],
  ["steps[1].when.is: must be true or false, but is text", map("m", 1, { when: { is: "input.ok" } })],
  [
    "steps[1].when.lessThan: must compare two numbers or two texts, but compares text with a number",
    map("m", 1, { when: { lessThan: [ref("steps.s"), 3] } }),
  ],
  [
    "steps[1].items: must be a list, but is text",
    { id: "f", kind: "foreach", items: "input.lines", steps: [map("m", ref("item.a"))] },
  ],
  ["steps[1].seconds: must be a number, but is text", { id: "n", kind: "sleep", seconds: ref("steps.s") }],
  ["steps[1].seconds: must not be negative", { id: "n", kind: "sleep", seconds: -1 }],
  ["steps[1].event: must be text, but is a number", { id: "n", kind: "wait", event: 1 }],
  ["steps[1].question: must not be empty", { id: "n", kind: "human", question: "" }],
])("%s", (problem, step) => {
  expect(problems({ steps: [map("s", "text"), step] }).map((found) => found.slice(0, problem.length))).toEqual([
    problem,
  ]);
});

const target = schemaOf(
  z.object({
    orderId: z.string(),
    count: z.int().optional(),
    mode: z.enum(["quick", "full"]).optional(),
    lines: z.array(z.object({ sku: z.string() })).optional(),
    to: z.union([z.object({ email: z.string() }), z.object({ phone: z.string() })]).optional(),
  }),
);

test.each([
  [
    {
      orderId: { $text: "{{input}}" },
      count: ref("input"),
      mode: "full",
      lines: [ref("input"), { sku: "a" }],
      to: { phone: "" },
    },
    [],
  ],
  [ref("input"), []],
  [undefined, [".orderId: is required"]],
  ["A1", [": must be an object, but is text"]],
  [{ orderid: "A1" }, [".orderId: is required", '.orderid: is not a known key; did you mean "orderId"?']],
  [{ orderId: 1, count: 1.5 }, [".orderId: must be text, but is 1", ".count: must be a whole number, but is 1.5"]],
  [{ orderId: "", count: { $text: "" } }, [".count: must be a whole number, but is text"]],
  [{ orderId: { $ref: "input", default: null } }, [".orderId.default: must be text, but is null"]],
  [{ orderId: "", mode: "slow" }, [".mode: must be one of quick, full"]],
  [{ $literal: { orderId: ref("input") } }, [".$literal.orderId: must be text, but is an object"]],
  [{ orderId: "", lines: [{ sku: "a" }, {}] }, [".lines[1].sku: is required"]],
  [{ orderId: "", to: { fax: "" } }, [".to: has the keys of none of the forms it may take"]],
  [{ orderId: "", to: { email: true } }, [".to.email: must be text, but is true or false"]],
])("the input %j is held against its target's schema", (input, expected) => {
  const wanted = expected.map((problem) => `steps[0].input${problem}`);
  const context = { tools: [{ name: "find", inputSchema: target }] };
  expect(problems({ steps: [{ id: "t", kind: "tool", tool: "find", input }] }, context)).toEqual(wanted);
  const workflow = { name: "n", inputSchema: target, steps: [map("m", 1)] };
  expect(problems({ steps: [{ id: "w", kind: "workflow", workflow, input }] })).toEqual(wanted);
});

const pathsIn = (json, path) => [
  path,
  ...(typeof json === "object" && json
    ? Object.entries(json).flatMap(([key, item]) => pathsIn(item, `${path}.${key}`))
    : []),
  ...(Array.isArray(json) ? [`${path}.length`] : []),
];
const key = fc.constantFrom("a", "b", "c");
const json = fc.anything({ key, values: [fc.constantFrom(null, true, 1, 1.5, "x")], maxDepth: 2, maxKeys: 2 });

test("whatever fits a schema is accepted as an input, and so is every path into it", () => {
  // Each is a schema with a value that fits it.
  const { pair } = fc.letrec((tie) => ({
    pair: fc.oneof(
      { maxDepth: 3 },
      json.chain((value) => fc.constantFrom([{}, value], [{ const: value }, value], [{ enum: [0, value] }, value])),
      fc.constantFrom(
        [{ type: "integer" }, 1],
        [{ type: ["string", "null"] }, null],
        [{ type: "string", nullable: true }, null],
      ),
      fc.tuple(tie("pair"), tie("pair")).chain(([[s, v], [t, w]]) =>
        fc.constantFrom(
          [{ type: "object", properties: { a: s, b: t }, required: ["a"] }, { a: v }],
          [
            { properties: { a: s }, additionalProperties: t },
            { a: v, b: w },
          ],
          [{ properties: { a: s }, required: ["b"] }, { b: w }],
          [
            { properties: { a: s }, patternProperties: { "^b": t } },
            { a: v, b: w },
          ],
          [{ allOf: [{ properties: { a: s } }, { properties: { b: t } }] }, { a: v, b: w }],
          [
            { properties: { a: s }, anyOf: [{ properties: { b: t } }] },
            { a: v, b: w },
          ],
          [
            { properties: { a: s }, if: true, then: { properties: { b: t } } },
            { a: v, b: w },
          ],
          [{ type: "array", prefixItems: [s], items: t }, [v, w, w]],
          [{ items: { anyOf: [s, t] } }, [v, w]],
          [{ anyOf: [s, { allOf: [t] }] }, w],
        ),
      ),
    ),
  }));
  fc.assert(
    fc.property(pair, ([schema, input]) => {
      const inputSchema = { $ref: "#/$defs/it", $defs: { it: schema } };
      expect(misfitOf(inputSchema, JSON.stringify(input))).toBeUndefined();
      const workflow = { name: "n", inputSchema, steps: [map("m", pathsIn(input, "input").map(ref))] };
      expect(problems({ steps: [{ id: "w", kind: "workflow", workflow, input }] })).toEqual([]);
    }),
    { seed: 9, numRuns: 400 },
  );
});

test("every path into what Steps can give is accepted, and a path beyond it is not", () => {
  // Each is a Step without its id, with an output that it can have.
  let count = 0;
  const list = (step) => [{ ...step, id: `s${count++}` }];
  const { pair } = fc.letrec((tie) => ({
    pair: fc.oneof(
      { maxDepth: 3 },
      json.map((value) => [{ kind: "map", value }, evaluate(value, () => null)]),
      fc.tuple(tie("pair"), tie("pair")).chain(([[s, v], [t, w]]) =>
        fc.constantFrom(
          [
            { kind: "parallel", branches: { a: list(s), b: list(t) } },
            { a: v, b: w },
          ],
          [{ kind: "branch", cases: [{ when: { is: true }, steps: list(s) }], otherwise: list(t) }, v],
          [{ kind: "branch", cases: [{ when: { is: false }, steps: list(s) }], otherwise: list(t) }, w],
          [
            { kind: "foreach", items: [1, 2], onItemFailure: "record", steps: list(s) },
            [v, { error: { code: "", message: "" } }],
          ],
          [{ kind: "loop", steps: [...list(s), ...list(t)], until: { is: true }, onFailure: "continue" }, w],
        ),
      ),
    ),
  }));
  fc.assert(
    fc.property(pair, ([step, output]) => {
      const paths = pathsIn(output, "steps.it");
      const steps = [{ ...step, id: "it" }];
      expect(problems({ steps, output: paths.map(ref) })).toEqual([]);
      expect(problems({ steps, output: paths.map((path) => ref(`${path}.z`)) })).toHaveLength(paths.length);
    }),
    { seed: 10, numRuns: 300 },
  );
});
