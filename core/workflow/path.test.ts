import fc from "fast-check";
import { expect, test } from "vitest";
import { parsePath, splitText } from "./path.js";

test.each([
  ["input", ["input"]],
  ['steps.find-order.lines[0]["unit price"]', ["steps", "find-order", "lines", 0, "unit price"]],
  ["item.größe.0", ["item", "größe", "0"]],
  ['input["a.b"]["\\"]"][""]', ["input", "a.b", '"]', ""]],
])("%s is a path", (path, keys) => {
  expect(parsePath(path)).toEqual(keys);
});

test.each([
  "",
  ".a",
  "1a",
  "a.",
  "a..b",
  "a b",
  "a.b ",
  "a[",
  "a[]",
  "a[-1]",
  "a[b]",
  "a['b']",
  'a["\\x"]',
  "a[0]b",
  "a-b",
])("%j is not a path", (path) => {
  expect(parsePath(path)).toBeUndefined();
});

test("any keys can be spelt and read back, whatever was read before", () => {
  fc.assert(
    fc.property(fc.array(fc.oneof(fc.string({ unit: "binary" }), fc.nat(999_999_999))), fc.string(), (keys, junk) => {
      parsePath(`a${junk}`);
      expect(parsePath(`input${keys.map((key) => `[${JSON.stringify(key)}]`).join("")}`)).toEqual(["input", ...keys]);
    }),
    { seed: 1 },
  );
});

test("a path as long as a Spec is read", () => {
  expect(parsePath(`a${".b".repeat(1_000_000)}`)).toHaveLength(1_000_001);
  expect(parsePath(`a["${"b".repeat(2_000_000)}`)).toBeUndefined();
});

test("a text is split into words and paths", () => {
  expect(splitText("plain")).toEqual(["plain"]);
  expect(splitText("{{a}}{{ b.c }} d")).toEqual(["", "a", "", "b.c", " d"]);
  expect(splitText('{"a":{"b":{{{c}}}}}')).toEqual(['{"a":{"b":{', "c", "}}}"]);
});
