import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { LimitExceeded, SpecValidationError } from "../errors.js";
import { DEFAULT_LIMITS, SPEC_BYTES_MAX } from "../limits.js";
import { TOOL_NAME } from "./names.js";
import { specJsonSchema } from "./schema.js";
import { parseSpec, versionOf } from "./version.js";

const base = { name: "support", model: "fake" };
const hashOf = (input) => versionOf(parseSpec(input)).hash;

function problems(input) {
  try {
    parseSpec(input);
  } catch (error) {
    expect(error).toBeInstanceOf(SpecValidationError);
    return error.problems.map(({ path, message }) => `${path}: ${message}`);
  }
  return [];
}

test("a Version's hash never changes", () => {
  const spec = parseSpec({
    name: "support",
    instructions: "Help with orders.\nBe brief: €5 😀",
    model: { settings: { topP: 1e-7, temperature: 0.5 }, name: "fake" },
    tools: ["refund", "lookup_order"],
    approvalSelectors: ["refund", "@write"],
    limits: { maxTurns: 10 },
  });
  expect(versionOf(spec)).toEqual({
    canonicalJson:
      '{"approvalSelectors":["@write","refund"],"instructions":"Help with orders.\\nBe brief: €5 😀",' +
      '"limits":{"maxTurns":10},"model":{"name":"fake","settings":{"temperature":0.5,"topP":1e-7}},' +
      '"name":"support","tools":["refund","lookup_order"]}',
    hash: "9e366cdca114b60e995db2303c36ddd98d3310e696837336fd56726414bfb326",
  });
});

test.each([
  { kind: "agent" },
  { tools: [], approvalSelectors: [], limits: {} },
  { description: "", instructions: "" },
  { description: undefined, limits: { maxTurns: undefined } },
  { model: { name: "fake" } },
  { model: { name: "fake", settings: { stop: [] } } },
])("%j changes nothing", (spelling) => {
  expect(parseSpec({ ...base, ...spelling })).toStrictEqual({ name: "support", model: { name: "fake" } });
  expect(hashOf({ ...base, ...spelling })).toBe(hashOf(base));
});

test("what changes a Run changes the hash", () => {
  const changes = [
    {},
    { tools: ["a", "b"] },
    { tools: ["b", "a"] },
    { model: { name: "fake", settings: { temperature: 0 } } },
    { limits: { maxModelRetries: 0 } },
    // A limit that is set stays put when the default moves.
    { limits: DEFAULT_LIMITS },
  ];
  expect(new Set(changes.map((change) => hashOf({ ...base, ...change }))).size).toBe(changes.length);
});

test("every problem is listed at its own path", () => {
  expect(
    problems({
      kind: "robot",
      name: "a\nb",
      description: null,
      instructions: "\ud83d",
      model: { name: 4, settings: { temp: 1, seed: 1234567890123456789n, topP: 2 } },
      tools: ["a", 1, "a", "b.c"],
      approvalSelectors: ["@read"],
      limits: { maxTurns: 1.5, maxWaitSeconds: 0, turns: 1 },
      prompt: "",
      "a.b": 1,
    }),
  ).toEqual([
    'kind: must be "agent"',
    "name: must not hold control characters",
    "description: must be text, but is empty",
    "model.name: must be text, but is a number",
    "model.settings.topP: must be a number from 0 to 1",
    "model.settings.seed: must be a whole number from -9007199254740991 to 9007199254740991",
    "model.settings.temp: is not a known key",
    "tools[1]: must be a tool's name, a workflow, or an http, mcp or a2a tool",
    "tools[3]: must be a letter followed by up to 63 letters, digits, _ or -",
    "approvalSelectors[0]: must be @destructive, @write, @all or a tool's name",
    "limits.maxTurns: must be a whole number from 1 to 1000000",
    "limits.maxWaitSeconds: must be a number from 0.001 to 315360000",
    "limits.turns: is not a known key",
    "prompt: is not a known key",
    '["a.b"]: is not a known key',
    "instructions: holds half of a surrogate pair",
    "tools[2]: is already in the list",
  ]);
});

test("input that is no Spec at all says so", () => {
  const cycle = { ...base };
  cycle.self = cycle;
  expect(problems({})).toEqual(["name: is required", "model: is required"]);
  expect(problems({ name: " ", model: 4 })).toEqual([
    "name: must not be blank",
    "model: must be a model's name, or { name, settings }",
  ]);
  expect(problems("")).toEqual([": must be an object, but is empty"]);
  expect(problems("support.yaml")).toEqual([": must be an object, but is text"]);
  expect(problems(Buffer.from("name: a"))).toEqual([": bytes must be decoded to text first"]);
  expect(problems("name: a\nname: b")).toEqual([': line 2, column 1: duplicate key "name"']);
  expect(problems('{"name": "a", "model": "m", "__proto__": {}}')).toEqual(["__proto__: is not a known key"]);
  expect(problems(cycle)).toEqual(["self: holds itself"]);
});

test("the size limit holds for text, objects and the stored form", () => {
  const room = SPEC_BYTES_MAX - versionOf(parseSpec({ ...base, instructions: "x" })).canonicalJson.length + 1;
  const largest = parseSpec({ ...base, instructions: "x".repeat(room) });
  expect(parseSpec(versionOf(largest).canonicalJson)).toEqual(largest);
  for (const input of [
    { ...base, instructions: "x".repeat(room + 1) },
    { ...base, instructions: "\n".repeat(room) },
    { ...base, tools: new Array(1e9) },
    "#".repeat(SPEC_BYTES_MAX + 1),
  ]) {
    expect(() => parseSpec(input)).toThrow(LimitExceeded);
  }
});

test("an object, its JSON, its YAML and its canonical form are one Version", () => {
  const name = fc.stringMatching(TOOL_NAME);
  const settings = fc.record(
    { temperature: fc.double({ min: 0, max: 2, noNaN: true }), seed: fc.maxSafeInteger(), stop: fc.array(name) },
    { requiredKeys: [] },
  );
  const specs = fc.record(
    {
      name,
      model: fc.oneof(name, fc.record({ name, settings })),
      instructions: fc.string({ unit: "binary" }),
      tools: fc.uniqueArray(name),
      approvalSelectors: fc.array(fc.constantFrom("@all", "@write", "@destructive")),
      limits: fc.record({ maxTurns: fc.integer({ min: 1, max: 99 }) }, { requiredKeys: [] }),
    },
    { requiredKeys: ["name", "model"] },
  );
  fc.assert(
    fc.property(specs, (spec) => {
      const version = versionOf(parseSpec(spec));
      const reversed = Object.fromEntries(Object.entries(spec).reverse());
      for (const form of [reversed, JSON.stringify(spec, null, 2), stringify(spec), version.canonicalJson]) {
        expect(versionOf(parseSpec(form))).toEqual(version);
      }
    }),
    { seed: 3, numRuns: 200 },
  );
});

test("a Spec that means U+FFFD can be read back", () => {
  const spec = parseSpec({ ...base, instructions: "\uFFFD" });
  expect(parseSpec(versionOf(spec).canonicalJson)).toEqual(spec);
});

test("the JSON Schema is as strict as the parser", () => {
  const { RunnelAgent, RunnelLimits } = specJsonSchema().$defs;
  expect(RunnelAgent).toMatchObject({
    required: ["name", "model"],
    additionalProperties: false,
    properties: { tools: { uniqueItems: true, items: { anyOf: [{ pattern: TOOL_NAME.source }, {}] } } },
  });
  expect(Object.keys(RunnelLimits.properties)).toEqual([...Object.keys(DEFAULT_LIMITS), "maxCost"]);
  expect(RunnelLimits.properties.maxTurns).toEqual({ type: "integer", minimum: 1, maximum: 1_000_000 });
});
