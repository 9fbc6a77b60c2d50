import { Ajv2020 } from "ajv/dist/2020.js";
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { InvalidArgument } from "./errors.js";
import { FORMATS } from "./json-schema-patterns.js";
import { compileSchema, faultsOfSchema, misfitOf } from "./json-schema.js";

const misfit = (schema, value) => misfitOf(schema, JSON.stringify(value));
const many = (length, entry) => Array.from({ length }, (_, index) => entry(index));

test.each(
  [
    [{ type: "strng" }, "type must be one of null, boolean, integer, number, string, array, object"],
    [{ type: [] }, "type must be one of"],
    [{ required: "a" }, "required must be a list of property names"],
    [{ properties: { a: { required: true } } }, "properties.a.required must be a list"],
    [{ properties: { a: "string" } }, "properties.a must be a schema"],
    [{ properties: [] }, "properties must be an object of schemas"],
    [{ requierd: ["a"] }, 'requierd is not a known JSON Schema keyword; did you mean "required"?'],
    [{ orderId: { type: "string" } }, "orderId is not a known JSON Schema keyword"],
    [{ $async: true }, "$async is not a known"],
    [{ items: [{}] }, "a tuple is written as prefixItems"],
    [{ anyOf: [] }, "anyOf must be a list of schemas that is not empty"],
    [{ anyOf: [{}, { minLength: -1 }] }, "anyOf[1].minLength must be a whole number"],
    [{ enum: [] }, "enum must be a list that is not empty"],
    [{ exclusiveMinimum: true }, "exclusiveMinimum must be a number"],
    [{ $ref: "other.json" }, "$ref must point at a schema within this one"],
    [{ $ref: "#/$defs/gone" }, "$ref must point at a schema within this one"],
    [{ $ref: "#/const", const: {} }, "$ref must point at a schema within this one"],
    [{ $ref: "#" }, "refers to itself without end"],
    [{ pattern: "^(?=a)b" }, "pattern is not a pattern that RE2 can match in linear time"],
    [{ pattern: "(a)\\1" }, "no lookarounds, backreferences"],
    [{ patternProperties: { "(": {} } }, 'patternProperties["("] is not a pattern'],
    [{ pattern: "a{1000}".repeat(11) }, "repeats too much"],
    [{ anyOf: many(1001, () => ({})) }, "anyOf must have at most 1000 entries"],
    [{ $defs: { ...many(10_000, () => ({})) } }, "must hold at most 10000 schemas"],
    [
      { $ref: "#/$defs/0", $defs: { ...many(5000, (i) => (i < 4999 ? { $ref: `#/$defs/${i + 1}` } : {})) } },
      "too deeply",
    ],
  ].map(([schema, words]) => [words, schema]),
)("refused: %s", (words, schema) => {
  expect(() => compileSchema(schema)).toThrow(InvalidArgument);
  expect(() => compileSchema(schema)).toThrow(words);
});

const Tree = z.object({
  name: z.string(),
  get children() {
    return z.array(Tree);
  },
});

test.each([
  [z.email(), "a@example.com", "a@"],
  [z.url(), "https://example.com/é?a=[1]", "example"],
  [z.uuid(), "123e4567-e89b-42d3-a456-426614174000", "123"],
  [z.iso.datetime({ local: true }), "2024-02-29T10:00", "2023-02-29T10:00"],
  [z.iso.time(), "10:00", "25:00"],
  [z.iso.duration(), "PT1.5S", "P"],
  [z.hostname(), "example.com", "-a"],
  [z.emoji(), "😀", "1"],
  [z.base64(), "YQ==", "Y"],
  [z.cidrv6(), "2001:db8::/32", "x"],
  [z.string().startsWith("a.").includes("b"), "a.b", "axb"],
  [z.templateLiteral(["id-", z.int()]), "id-4", "id-x"],
  [z.int(), 1, 1.5],
  [z.float64(), 1e300, "1"],
  [z.number().multipleOf(0.01), 19.99, 19.991],
  [z.number().multipleOf(1e9), 2e9, 1],
  [z.tuple([z.string(), z.null()]), ["a", null], ["a"]],
  [z.record(z.enum(["a"]), z.boolean()), { a: true }, { a: true, b: true }],
  [
    z.object({
      a: z
        .string()
        .meta({ id: "A/b c", examples: ["x"], deprecated: true })
        .readonly(),
    }),
    { a: "" },
    { a: 1 },
  ],
  [z.object({ constructor: z.string(), $id: z.number().default(1) }), { constructor: "", $id: 1 }, { $id: 1 }],
  [
    z.discriminatedUnion("is", [z.object({ is: z.literal("a") }), z.object({ is: z.literal("b") })]),
    { is: "b" },
    { is: "c" },
  ],
  [Tree, { name: "a", children: [{ name: "b", children: [] }] }, { name: "a", children: [{}] }],
])("what zod emits is checked as zod would: %#", (type, good, bad) => {
  for (const io of ["input", "output"]) {
    const schema = z.toJSONSchema(type, { io });
    expect(misfit(schema, good)).toBeUndefined();
    expect(misfit(schema, bad)).toBeDefined();
  }
});

test.each([
  [{ type: "string", pattern: String.raw`^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$` }, "-1.50", "."],
  [{ pattern: String.raw`^(?!^[-+.]*$)[+-]?0*\d*\.?\d{0,2}0*$` }, "1.500", "1.501"],
  [{ pattern: String.raw`^(?!^[-+.]*$)[+-]?0*(?:\d{0,5}|(?=[\d.]{1,6}0*$)\d*\.\d*0*$)` }, "1.5", "x"],
  [{ pattern: String.raw`^(?!^[-+.]*$)[+-]?0*(?:\d{0,3}|(?=[\d.]{1,6}0*$)\d{0,3}\.\d{0,2}0*$)` }, "1.5", ""],
  [{ type: "string", format: "date-time", title: "At" }, "2024-01-01T00:00:00Z", "yesterday"],
  [{ type: "string", format: "time" }, "12:30:00", "noon"],
  [{ type: "string", format: "uuid4", writeOnly: true, "x-order": 1 }, "any", 1],
  [{ type: "string", contentMediaType: "application/json", contentSchema: { type: "array" } }, "[]", []],
  [
    { type: "array", uniqueItems: true },
    [1, "1", { a: 1 }],
    [
      { a: 1, b: 2 },
      { b: 2, a: 1 },
    ],
  ],
  [
    {
      $defs: { Cat: { properties: { kind: { const: "cat" } }, required: ["kind"], type: "object" } },
      discriminator: { mapping: { cat: "#/$defs/Cat" }, propertyName: "kind" },
      oneOf: [{ $ref: "#/$defs/Cat" }],
    },
    { kind: "cat" },
    { kind: "dog" },
  ],
])("what pydantic emits is checked: %#", (schema, good, bad) => {
  expect(misfit(schema, good)).toBeUndefined();
  expect(misfit(schema, bad)).toBeDefined();
});

test("a misfit tells all that there is to mend, briefly", () => {
  const schema = {
    properties: { a: { enum: ["x"] }, b: { multipleOf: 2 } },
    required: ["c"],
    additionalProperties: false,
  };
  expect(misfit(schema, { a: "y", b: 1, d: 1 })).toBe(
    `the value must have required property 'c'; the value must NOT have additional properties ("d"); ` +
      '/a must be equal to one of the allowed values (["x"]); /b must be a multiple of 2',
  );
  expect(misfit({ additionalProperties: false }, { ["k".repeat(1e6)]: 1 }).length).toBeLessThan(500);
  expect(misfit({ items: { type: "string" } }, many(1e6, Number))).toBe("/0 must be string");
  expect(misfitOf({}, "{")).toMatch(/^it is not valid JSON/);
  expect(misfitOf({ type: "number" }, "1e999")).toBe("the value must be number");
  expect(misfitOf({ items: { $ref: "#" } }, "[".repeat(1e5) + "]".repeat(1e5))).toBe("it is nested too deeply");
});

test("two schemas with one $id do not meet", () => {
  expect(misfit({ $id: "urn:a", type: "string" }, "a")).toBeUndefined();
  expect(misfit({ $id: "urn:a", type: "number" }, 1)).toBeUndefined();
});

// Each of these would not end within the test's time if the work were quadratic or worse.
test("long text, long lists and repeated references end", () => {
  const texts = ["a", "a.", "0", "a:", "a@a-", "P1"].map((unit) => `${unit.repeat(500_000)} !`);
  const patterns = [
    "^(a+)+$",
    String.raw`^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$`,
    z.regexes.duration.source,
    z.regexes.hostname.source,
  ];
  for (const schema of [
    ...Object.keys(FORMATS).map((format) => ({ format })),
    ...patterns.map((pattern) => ({ pattern })),
  ])
    for (const text of texts) expect(misfit(schema, text)).toMatch(/must match/);
  expect(
    misfit(
      { uniqueItems: true },
      many(200_000, (id) => ({ id })),
    ),
  ).toBeUndefined();

  const doubling = many(60, (i) => ({ items: { allOf: many(2, () => ({ $ref: `#/$defs/${Math.min(i + 1, 59)}` })) } }));
  const deep = "[".repeat(60) + "]".repeat(60);
  expect(misfitOf({ $ref: "#/$defs/0", $defs: { ...doubling } }, deep)).toMatch(/too much work/);

  const node = (op) => ({ properties: { args: { items: { $ref: "#" } }, op: { const: op } } });
  const tree = (leaf) => many(60, Number).reduce((inner) => ({ args: [inner], op: "mul" }), { op: leaf });
  expect(misfit({ oneOf: [node("add"), node("mul")] }, tree("add"))).toBeUndefined();
  expect(misfit({ oneOf: [node("add"), node("mul")] }, tree("sub"))).toMatch(/must be equal to constant/);
});

test("the widest schema that is allowed works", () => {
  const entries = many(1000, (i) => ({ type: "integer", minimum: i, maximum: i }));
  expect(misfit({ oneOf: entries }, 999)).toBeUndefined();
  expect(misfit({ properties: { ...entries }, additionalProperties: false }, { 999: 1 })).toBe("/999 must be >= 999");
});

test("a schema that is accepted judges as the standard does", () => {
  const small = fc.constantFrom(
    null,
    true,
    0,
    1,
    2,
    "",
    "a",
    "b",
    [],
    [1, 1],
    ["a", 2],
    {},
    { a: 1 },
    { a: "a", b: [] },
  );
  const { schema } = fc.letrec((tie) => ({
    inner: fc.oneof({ maxDepth: 2 }, fc.boolean(), tie("schema")),
    schema: fc
      .uniqueArray(
        fc.oneof(
          fc.tuple(
            fc.constant("type"),
            fc.constantFrom("string", "integer", "array", "object", ["null", "string"], "text"),
          ),
          fc.tuple(
            fc.constantFrom("const", "enum", "required", "minimum", "maxItems", "multipleOf", "uniqueItems", "pattern"),
            small,
          ),
          fc.tuple(
            fc.constantFrom("items", "not", "additionalProperties", "unevaluatedProperties", "if", "then"),
            tie("inner"),
          ),
          fc.tuple(fc.constantFrom("anyOf", "oneOf", "allOf", "prefixItems"), fc.array(tie("inner"), { maxLength: 2 })),
          fc.tuple(fc.constant("properties"), fc.record({ a: tie("inner"), b: tie("inner") })),
        ),
        { maxLength: 3, selector: ([keyword]) => keyword },
      )
      .map(Object.fromEntries),
  }));
  const standard = new Ajv2020({ strict: false });
  let accepted = 0;
  fc.assert(
    fc.property(schema, fc.array(small, { minLength: 5 }), (schema, values) => {
      if (faultsOfSchema(schema).length > 0) return;
      accepted++;
      const fits = standard.compile(schema);
      for (const value of values) expect(misfit(schema, value) === undefined).toBe(fits(value));
    }),
    { seed: 6, numRuns: 600 },
  );
  expect(accepted).toBeGreaterThan(150);
});
