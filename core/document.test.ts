import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { parseDocument } from "./document.js";
import { InvalidArgument } from "./errors.js";

const value = { name: "café", lines: "one\ntwo\n", list: [1, 0.5, true, null] };
const yaml = "# a note\nname: café # another\nlines: |\n  one\n  two\nlist: [1, 0.5, true, null]\n";
const json = JSON.stringify(value, null, "\t");

describe.each([
  ["JSON", json],
  ["YAML", yaml],
])("%s as people save it", (_, text) => {
  test.each([
    ["clean", text],
    ["with a BOM", `\uFEFF${text}`],
    ["with CRLF", text.replaceAll("\n", "\r\n")],
    ["with CR", text.replaceAll("\n", "\r")],
    ["between blank lines", `\n\n${text}\n\n`],
    ["between document markers", `---\n${text}\n...\n`],
  ])("%s", (_, saved) => expect(parseDocument(saved)).toEqual(value));

  test("UTF-16 and Latin-1 that were read as UTF-8 are named", () => {
    expect(() => parseDocument(Buffer.from(`\uFEFF${text}`, "utf16le").toString())).toThrow(/line 1.*UTF-16/);
    expect(() => parseDocument(Buffer.from(text, "latin1").toString())).toThrow(/line 2.*not UTF-8/);
  });
});

test.each([
  ['{\n"a": 1,\n"a": 2}', /line 3.*Duplicate key 'a'/],
  ["a: 1\nb: 2\na: 3", /line 3.*duplicate key "a"/],
  ["1: a\n'1': b", /line 2.*duplicate key "1"/],
  ["a: 1\n---\na: 2", /line 2.*second YAML document/],
  ['{"a": 1}\n{"a": 2}', /line 2.*end of input/],
  ["a:\n\tb: 1", /line 2.*Tabs/],
  ['{\n  // why\n  "a": 1\n}', /line 2.*comments/],
  ['{\n  "a": 1 /* why */\n}', /line 2.*comments/],
  ['// why\n{"a": 1}', /line 1.*comments/],
  ['# why\n{\n"a": 1 // why\n}', /line 3.*comments/],
  ["a: 1\n// b: 2", /line 2.*comments/],
  ['{"a": [1,\n]}', /line 2.*comma comes before/],
  ['{"a": tru}', /line 1.*not valid JSON/],
  ['{"a": "b', /line 1.*not valid JSON/],
  ['```json\n{\n"a": 1\n}\n```', /line 1.*code fence/],
  ["a:\u00A01\nb: 2", /line 1.*no-break space/],
  ["a: !env KEY", /line 1.*tag/],
  ["a: !!binary aGk=", /line 1.*tag/],
  ["a: {{ name }}", /line 1.*put quotes/],
  ["a: *b", /line 1.*no complete anchor/],
  ["a: &a 1\nb: &a [*a]", /line 2.*no complete anchor/],
  ["a:\n  <<: 1", /line 2.*mappings/],
  ["[".repeat(100_000), /nested too deeply/],
  [`a: ${"[".repeat(20_000)}${"]".repeat(20_000)}`, /nested too deeply/],
])("refusal %# names its cause", (text, message) => {
  expect(() => parseDocument(text)).toThrow(InvalidArgument);
  expect(() => parseDocument(text)).toThrow(message);
});

test("aliases and merges work, and a bomb is refused", () => {
  expect(parseDocument("a: &x {p: 1, q: 2}\nb: *x\nc: {q: 3, <<: [*x, {p: 9, r: 4}]}")).toEqual({
    a: { p: 1, q: 2 },
    b: { p: 1, q: 2 },
    c: { p: 1, q: 3, r: 4 },
  });
  const levels = Array.from({ length: 30 }, (_, i) => `a${i + 1}: &a${i + 1} [*a${i}, *a${i}, *a${i}]`);
  expect(() => parseDocument(["a0: &a0 []", ...levels].join("\n"))).toThrow(/line \d+.*aliases repeat/);
});

test("values keep their meaning", () => {
  expect(parseDocument("a: 1234567890123456789\nb: no\nc: 2020-01-02\nd: [http://x/y]\ne: a // b\nf: [k: v]")).toEqual({
    a: 1234567890123456789n,
    b: "no",
    c: "2020-01-02",
    d: ["http://x/y"],
    e: "a // b",
    f: [{ k: "v" }],
  });
  expect(parseDocument('{"a": 1234567890123456789}')).toEqual({ a: 1234567890123456789n });
  expect(parseDocument("{a: 1}")).toEqual({ a: 1 });
  expect(parseDocument("# nothing\n")).toBeNull();
});

test.each(['{"__proto__": {"a": 1}}', "__proto__: {a: 1}"])("%s is an ordinary key", (text) => {
  expect(Object.keys(parseDocument(text))).toEqual(["__proto__"]);
});

test("any object survives being written as JSON or YAML", () => {
  fc.assert(
    fc.property(fc.dictionary(fc.stringMatching(/^[a-z]+$/), fc.jsonValue({ maxDepth: 3 })), (written) => {
      const expected = JSON.parse(JSON.stringify(written));
      const read = (text) =>
        JSON.parse(JSON.stringify(parseDocument(text), (_, v) => (typeof v === "bigint" ? Number(v) : v)));
      expect(read(JSON.stringify(expected, null, 2))).toEqual(expected);
      expect(read(stringify(expected, { defaultStringType: "QUOTE_DOUBLE" }))).toEqual(expected);
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("any text is read, or refused with InvalidArgument", () => {
  const piece = fc.constantFrom(
    ..."{}[]:,-?#&*!|>\"'% \n\ta1",
    "<<",
    ": ",
    "- ",
    "&a ",
    "*a",
    "---",
    "!!set ",
    "!!map ",
  );
  fc.assert(
    fc.property(fc.string({ unit: piece, maxLength: 12 }), (text) => {
      try {
        parseDocument(text);
      } catch (error) {
        expect(error).toBeInstanceOf(InvalidArgument);
      }
    }),
    { seed: 2, numRuns: 5000 },
  );
});

test("YAML of very many tokens is refused, and long text in it is not", () => {
  expect(() => parseDocument(`a:\n${"- 1\n".repeat(20_000)}`)).toThrow("at most 50000 tokens");
  expect(parseDocument(`a: |\n${"  line\n".repeat(100_000)}`)).toEqual({ a: "line\n".repeat(100_000) });
});
