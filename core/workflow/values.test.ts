import fc from "fast-check";
import { expect, test } from "vitest";
import { BadValue, evaluate, holds } from "./values.js";

const input = {
  id: "A1",
  n: 5,
  big: 2n ** 63n,
  off: false,
  none: null,
  lines: [{ sku: "x" }],
  trap: { $ref: "input.id" },
  words: "{{input.id}}",
};
const names = (root, id) => (root === "input" ? input : root === "steps" && id === "find" ? { total: 9 } : undefined);
const ref = ($ref) => ({ $ref });

test.each([
  [
    { a: [ref("input.lines[0].sku"), 1], b: ref("steps.find.total") },
    { a: ["x", 1], b: 9 },
  ],
  [ref("input.lines.length"), 1],
  [ref("input.none"), null],
  [{ $ref: "input.none", default: ref("input.id") }, "A1"],
  [{ $ref: "input.gone.deeper", default: null }, null],
  [{ $ref: "input.off", default: true }, false],
  [
    { $text: "{{input.id}}: {{ input.lines }} {{input.none}} {{input.big}}" },
    'A1: [{"sku":"x"}] null 9223372036854775808',
  ],
  [{ $literal: ref("input.id") }, ref("input.id")],
  [{ $literal: null }, null],
  ["{{input.id}}", "{{input.id}}"],
])("%j is worked out", (value, expected) => {
  expect(evaluate(value, names)).toEqual(expected);
});

test("data is never evaluated", () => {
  expect(evaluate(ref("input.trap"), names)).toEqual(ref("input.id"));
  expect(evaluate({ $text: "{{input.words}}" }, names)).toBe("{{input.id}}");
});

test.each([
  "input.gone",
  "input.lines[1]",
  "input.id.length",
  "input.constructor",
  "input.__proto__",
  "input.lines.map",
  "steps.other",
])("there is nothing at %s", (path) => {
  expect(() => evaluate(ref(path), names)).toThrow(new BadValue(`there is nothing at ${path}`));
  expect(() => evaluate({ $text: `{{${path}}}` }, names)).toThrow(BadValue);
  expect(holds({ exists: path }, names)).toBe(false);
});

test("a text cannot outgrow the limit on content", () => {
  expect(() => evaluate({ $text: "{{input}}".repeat(1000) }, () => "x".repeat(1 << 20))).toThrow(BadValue);
});

test.each([
  [{ is: ref("input.off") }, false],
  [{ exists: "input.off" }, true],
  [{ exists: "input.none" }, false],
  [
    {
      equals: [
        { a: 1, b: [2] },
        { b: [2], a: 1 },
      ],
    },
    true,
  ],
  [{ equals: [ref("input.n"), "5"] }, false],
  [{ equals: [[], {}] }, false],
  [{ equals: [{ a: null }, { b: null }] }, false],
  [{ greaterThan: [ref("input.big"), ref("input.n")] }, true],
  [{ lessThan: ["2024-01-31", "2024-02-01"] }, true],
  [{ not: { is: true } }, false],
  [{ all: [{ exists: "input.gone" }, { is: ref("input.gone") }] }, false],
  [{ any: [{ is: true }, { is: ref("input.gone") }] }, true],
])("%j is %j", (condition, expected) => {
  expect(holds(condition, names)).toBe(expected);
});

test.each([{ is: 1 }, { is: null }, { lessThan: ["1", 2] }, { greaterThan: [null, 0] }, { lessThan: [[1], [2]] }])(
  "%j is refused rather than guessed",
  (condition) => {
    expect(() => holds(condition, names)).toThrow(BadValue);
  },
);

test("any JSON comes through a literal or a reference as it is, and equals its copy", () => {
  fc.assert(
    fc.property(fc.json(), (json) => {
      const data = JSON.parse(json);
      expect(evaluate({ $literal: data }, names)).toBe(data);
      expect(evaluate(ref("input"), () => data)).toBe(data);
      expect(holds({ equals: [ref("input"), { $literal: JSON.parse(json) }] }, () => data)).toBe(true);
    }),
    { seed: 2 },
  );
});

test("of two numbers or texts, exactly one of less, equal and greater holds", () => {
  const number = fc.double({ noNaN: true, noDefaultInfinity: true });
  fc.assert(
    fc.property(
      fc.oneof(fc.tuple(number, number), fc.tuple(fc.nat(2), fc.nat(2)), fc.tuple(fc.string(), fc.string())),
      (pair) => {
        expect(["lessThan", "equals", "greaterThan"].filter((form) => holds({ [form]: pair }, names))).toHaveLength(1);
      },
    ),
    { seed: 3 },
  );
});
