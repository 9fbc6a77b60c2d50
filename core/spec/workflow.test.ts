import { Ajv2020 } from "ajv/dist/2020.js";
import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { LimitExceeded, SpecValidationError } from "../errors.js";
import { SPEC_NESTING_MAX } from "./plain.js";
import { PROBLEMS_MAX } from "./problems.js";
import { specJsonSchema } from "./schema.js";
import { specsIn } from "./tree.js";
import { validateSpec } from "./validate.js";
import { parseSpec, versionOf } from "./version.js";

const flow = (...steps) => ({ kind: "workflow", name: "w", steps });
const map = (value, id = "m") => ({ id, kind: "map", value });
const nap = (id) => ({ id, kind: "sleep", seconds: 1 });
const many = (length, entry) => Array.from({ length }, (_, index) => entry(index));

function problems(input, context?) {
  try {
    validateSpec(input, context);
  } catch (error) {
    if (!(error instanceof SpecValidationError)) throw error;
    return error.problems.map(({ path, message }) => `${path}: ${message}`);
  }
  return [];
}

const helper = { kind: "agent", name: "helper", description: "Helps.", model: "m", tools: [], outputSchema: {} };
const inner = {
  name: "inner",
  description: "",
  steps: [map({ empty: "", list: [], fields: {} })],
  limits: {},
  output: null,
};
const lead = {
  name: "lead",
  model: "m",
  tools: ["find", { ...inner, kind: "workflow", description: "Maps." }],
  subagents: [helper],
};
const everything = {
  ...flow(
    {
      id: "t",
      kind: "tool",
      tool: "find",
      input: {},
      retry: { times: 2, backoffSeconds: 0 },
      timeoutSeconds: 5,
      onFailure: "continue",
    },
    { id: "a", kind: "agent", agent: lead, input: { $text: "{{input.id}}" }, when: { not: { exists: "errors.t" } } },
    { id: "w", kind: "workflow", workflow: inner },
    { id: "p", kind: "parallel", branches: { b: [nap("p1")], a: [{ id: "p2", kind: "wait", event: "paid" }] } },
    {
      id: "b",
      kind: "branch",
      cases: [{ when: { all: [{ is: true }, { equals: [1, null] }] }, steps: [nap("b1")] }],
      otherwise: [nap("b2")],
    },
    {
      id: "f",
      kind: "foreach",
      items: [1],
      as: "n",
      concurrency: 2,
      onItemFailure: "skip",
      steps: [map({ $ref: "n", default: 0 })],
    },
    {
      id: "l",
      kind: "loop",
      steps: [{ id: "h", kind: "human", question: "Why?" }],
      until: { lessThan: [2, { $ref: "index" }] },
      initial: { $literal: { $a: "" } },
      maxIterations: 3,
    },
  ),
  inputSchema: { type: "object", properties: { id: { type: "string", description: "" } }, required: [] },
  output: "",
  approvalSelectors: ["helper", "find"],
  limits: { maxCost: 2.5 },
};

test("a workflow's hash never changes", () => {
  expect(
    versionOf(parseSpec({ ...flow({ id: "w", kind: "workflow", workflow: inner }), limits: { maxCost: "01.50" } }))
      .canonicalJson,
  ).toBe(
    '{"kind":"workflow","limits":{"maxCost":"1.5"},"name":"w","steps":[{"id":"w","kind":"workflow","workflow":{"kind":"workflow",' +
      '"name":"inner","output":null,"steps":[{"id":"m","kind":"map","value":{"empty":"","fields":{},"list":[]}}]}}]}',
  );
});

test("an object, its JSON, its YAML and its stored form are one Version", () => {
  const spec = parseSpec(everything);
  for (const form of [spec, JSON.stringify(everything), stringify(everything), versionOf(spec).canonicalJson])
    expect(parseSpec(form)).toStrictEqual(spec);
  expect(spec).toMatchObject({ inputSchema: everything.inputSchema, output: "" });
  expect(spec.steps[0]).toStrictEqual(everything.steps[0]);
});

test("a child has the hash that it has alone", () => {
  const alone = [lead, lead.tools[1], helper, { ...inner, kind: "workflow" }].map((child) => parseSpec(child));
  const within = specsIn(parseSpec(everything)).slice(1);
  expect(within).toStrictEqual(alone);
  expect(within.map(versionOf)).toEqual(alone.map(versionOf));
  expect(within[2].outputSchema).toEqual({});
});

test("any JSON is kept as it is", () => {
  fc.assert(
    fc.property(fc.jsonValue({ maxDepth: 4 }), (json) => {
      const spec = flow(map({ $literal: json }));
      const found = problems(spec);
      if (found.length > 0) expect(found[0]).toMatch(/a number would round|not allowed as a key/);
      else expect(parseSpec(versionOf(parseSpec(spec)).canonicalJson)).toEqual(JSON.parse(JSON.stringify(spec)));
    }),
    { seed: 7, numRuns: 300 },
  );
});

test.each([
  [2.5, "2.5"],
  [100, "100"],
  ["100", "100"],
  ["100.00", "100"],
  ["007.10", "7.1"],
  [1e-7, "0.0000001"],
  [0.1 + 0.2, "0.3"],
  [1234567.1, "1234567.1"],
  ["0.000000000001", "0.000000000001"],
])("a maxCost of %j is %j", (maxCost, stored) => {
  expect(parseSpec({ name: "a", model: "m", limits: { maxCost } }).limits).toEqual({ maxCost: stored });
});

test.each([0, -1, 1e-13, 1e9, NaN, "0.0", "1e3", "$5", "1,5", "0.0000000000001", null])(
  "a maxCost of %j is refused",
  (maxCost) => {
    expect(problems({ name: "a", model: "m", limits: { maxCost } })).toEqual([
      expect.stringMatching(/^limits.maxCost: must be US dollars/),
    ]);
  },
);

const each = (fields) => flow({ id: "f", kind: "foreach", items: [], steps: [nap("s")], ...fields });
const when = (when) => flow({ ...nap("s"), when });

/** What the published JSON Schema refuses too. */
const MALFORMED = [
  ['kind: is required: a Spec with steps needs kind: "workflow"', { name: "w", steps: [nap("s")] }],
  [
    "tools[0].kind: is required",
    { name: "a", model: "m", tools: [{ name: "w", description: "d", steps: [nap("s")] }] },
  ],
  [
    "tools[0].steps[0].value: is required",
    { name: "a", model: "m", tools: [{ ...flow(map(undefined)), description: "d" }] },
  ],
  [
    "subagents[0].model.settings.topP: must be a number",
    { ...lead, subagents: [{ ...helper, model: { name: "m", settings: { topP: 2 } } }] },
  ],
  ["outputSchema: must be an object, but is a list", { ...helper, outputSchema: [] }],
  ["steps: must not be empty", flow()],
  ["steps[0]: must be an object, but is text", flow("s")],
  ["steps[0].kind: must be one of tool, agent, workflow,", flow({ id: "s", kind: "nap" })],
  ["steps[0].second: is not a known key", flow({ ...nap("s"), second: 1 })],
  ["steps[0].id: must be a letter or _", flow(nap("a.b"))],
  ["steps[0].id: must be a letter or _", flow(nap("a".repeat(65)))],
  ["steps[0].retry.times: must be a whole number", flow({ ...nap("s"), retry: { times: 1.5 } })],
  ["steps[0].onFailure: must be one of fail, continue", flow({ ...nap("s"), onFailure: "skip" })],
  ["steps[0].agent.model: is required", flow({ id: "a", kind: "agent", agent: { name: "a" }, input: "" })],
  ["steps[0].branches: must not be empty", flow({ id: "p", kind: "parallel", branches: {} })],
  ["steps[0].branches.a: must not be empty", flow({ id: "p", kind: "parallel", branches: { a: [] } })],
  [
    'steps[0].branches["a[0]"]: must be a letter',
    flow({ id: "p", kind: "parallel", branches: { "a[0]": [nap("s")] } }),
  ],
  ["steps[0].cases: must not be empty", flow({ id: "b", kind: "branch", cases: [] })],
  ["steps[0].cases[0].when: is required", flow({ id: "b", kind: "branch", cases: [{ steps: [nap("s")] }] })],
  ["steps[0].as: must not be one of input, steps", each({ as: "index" })],
  ["steps[0].as: must be a letter", each({ as: "a-b" })],
  ["steps[0].concurrency: must be a whole number from 1 to 256", each({ concurrency: 257 })],
  ["steps[0].when: must be an object with exactly one of is, exists", when("input.ok")],
  ["steps[0].when: must be an object with exactly one of", when({ is: true, exists: "input" })],
  ["steps[0].when.any[0].not.equal: is not a known key", when({ any: [{ not: { equal: [1, 1] } }] })],
  ["steps[0].when.equals: must be a list of two values", when({ equals: [1, 2, 3] })],
  ["steps[0].value.a.$rf: keys that start with $ are", flow(map({ a: { $rf: "input" } }))],
  ["steps[0].value.a: cannot stand beside $ref", flow(map({ $ref: "input", a: 1 }))],
  ["steps[0].value.$ref: cannot stand beside $text", flow(map({ $ref: "input", $text: "" }))],
  ["steps[0].value.default: cannot stand beside $literal", flow(map({ $literal: 1, default: 1 }))],
  ["steps[0].value[0].$text: must be text", flow(map([{ $text: 1 }]))],
];

test.each([
  ...MALFORMED,
  ["steps[0].value.id: is an integer past", JSON.stringify(flow(map({ id: 7 }))).replace("7", "9007199254740993")],
  ["steps[0].value: is an integer past", flow(map(2 ** 60))],
  ["steps[0].value[0]: must be JSON, but is NaN", flow(map([NaN]))],
  ["steps[0].value: must be JSON, but is Infinity", stringify(flow(map(Infinity)))],
  ["steps[0].value[0]: must be JSON, but is undefined", flow(map([undefined]))],
  ["steps[0].value.at: must be plain JSON, but is an instance of Date", flow(map({ at: new Date(0) }))],
  ["outputSchema.const: must be JSON, but is NaN", { ...helper, outputSchema: { const: NaN } }],
  [
    "outputSchema.properties.__proto__: is not allowed",
    { ...helper, outputSchema: JSON.parse('{"properties":{"__proto__":{}}}') },
  ],
  [
    "outputSchema.properties.a.type: must be one of",
    { ...helper, outputSchema: { properties: { a: { type: "strng" } } } },
  ],
  [
    "steps[0].value.__proto__: is not allowed",
    JSON.stringify(flow(map({ k: 1, n: 2 ** 52 }))).replace('"k"', '"__proto__"'),
  ],
  [
    "steps[0].branches.__proto__: is not allowed",
    flow({ id: "p", kind: "parallel", branches: { ["__proto__"]: [nap("s")], a: [nap("t")] } }),
  ],
])("%s", (problem, spec) => {
  expect(problems(spec).map((found) => found.slice(0, problem.length))).toEqual([problem]);
});

test("the published JSON Schema agrees with the parser", () => {
  const fits = new Ajv2020({ strictTypes: false }).compile(specJsonSchema());
  expect([everything, lead, parseSpec(everything)].map((spec) => fits(spec))).toEqual([true, true, true]);
  expect(MALFORMED.filter(([, spec]) => fits(JSON.parse(JSON.stringify(spec))))).toEqual([]);
});

test("a malformed Step hides no problem of another", () => {
  const spec = flow({ id: "a", kind: "nap" }, map([{ $ref: "steps.a.b" }, { $ref: "steps.zz" }]), {
    id: "t",
    kind: "tool",
    tool: "x",
  });
  expect(problems(spec, { tools: [] }).map((problem) => problem.split(":")[0])).toEqual([
    "steps[0].kind",
    "steps[1].value[1].$ref",
    "steps[2].tool",
  ]);
});

test("a Spec with anything in any place is accepted or refused with problems", () => {
  const places = (value, keys = []) =>
    typeof value === "object" && value
      ? Object.entries(value).flatMap(([key, item]) => [[...keys, key], ...places(item, [...keys, key])])
      : [];
  const key = fc.constantFrom("$ref", "$text", "$literal", "default", "type", "steps", "name", "toString", "not");
  fc.assert(
    fc.property(
      fc.constantFrom(...places(everything)),
      fc.anything({ key, maxDepth: 2, withBigInt: true }),
      (keys, junk) => {
        const spec = JSON.parse(JSON.stringify(everything));
        keys.slice(0, -1).reduce((holder, key) => holder[key], spec)[keys.at(-1)] = junk;
        for (const problem of problems(spec, { tools: ["find"], models: ["m"], pricedModels: ["m"] }))
          expect(problem).not.toMatch(/^:|: Invalid/);
      },
    ),
    { seed: 8, numRuns: 1500 },
  );
});

const nest = (times, wrap, seed) => many(times, Number).reduce(wrap, seed);
const looped = (times, steps) =>
  flow(...nest(times, (steps, i) => [{ id: `f${i}`, kind: "foreach", items: [], steps }], steps));

test("nesting is bounded, in every form", () => {
  const lists = (depth) => flow(map(nest(depth - 3, (value) => [value], 1)));
  expect(problems(lists(SPEC_NESTING_MAX))).toEqual([]);
  expect(problems(looped(48, [nap("s")]))).toEqual([]);
  for (const spec of [
    lists(SPEC_NESTING_MAX + 1),
    lists(200_000),
    looped(20_000, [nap("s")]),
    when(nest(100_000, (not) => ({ not }), { is: true })),
    { ...helper, outputSchema: nest(100_000, (items) => ({ items }), {}) },
    `{"kind":"workflow","output":${"[".repeat(500_000)}${"]".repeat(500_000)}}`,
  ])
    expect(problems(spec)).toEqual([expect.stringMatching(/nested/)]);
  expect(() => parseSpec(flow(map(nest(60, (value) => [value, value], 1))))).toThrow(LimitExceeded);
});

test("a Spec that is nothing but problems is refused with the first of them", () => {
  for (const spec of [
    looped(
      10,
      many(150_000, () => 1),
    ),
    { name: "a", model: "m", subagents: many(50_000, () => ({ limits: { maxTurns: 0.5 } })) },
    flow({ id: "p", kind: "parallel", branches: { ...many(150_000, () => 1) } }),
  ]) {
    const found = problems(spec);
    expect(found.length).toBeGreaterThan(PROBLEMS_MAX / 2);
    expect(found.at(-1)).toBe(": there are more problems than can be listed");
  }
});

test("a Spec with as many Steps as fit is checked", () => {
  const steps = many(25_000, (i) => map({ a: { $ref: i ? `steps.s${i - 1}` : "input" } }, `s${i}`));
  expect(parseSpec({ ...flow(...steps), output: { $ref: `steps.s24999${".a".repeat(25_000)}` } }).steps).toHaveLength(
    25_000,
  );
});
