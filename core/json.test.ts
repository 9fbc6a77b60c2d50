import fc from "fast-check";
import { expect, test } from "vitest";
import { parseJson, stringifyJson } from "./json.js";

const BIG = 1234567890123456789n;
const SEEDED = { seed: 1, numRuns: 1000 };

test.each([
  ["9007199254740991", 9007199254740991],
  ["9007199254740992", 9007199254740992n],
  [" \n-9007199254740993", -9007199254740993n],
  [`{"id":\t${BIG},"n":[1.5, ${BIG}]}`, { id: BIG, n: [1.5, BIG] }],
  [`{"id":1,"id":${BIG}}`, { id: BIG }],
  [`"a:${BIG}"`, `a:${BIG}`],
  ["1234567890123456.5", 1234567890123456.5],
])("%j is read without rounding", (text, value) => expect(parseJson(text)).toEqual(value));

test.each([`[${BIG},]`, `{"a":${BIG}`, `0${BIG}`, `${BIG} 1`])("%s is refused", (text) => {
  expect(() => parseJson(text)).toThrow(SyntaxError);
});

test("integers of any size survive a round trip, wherever they stand", () => {
  const integer = fc.bigInt().map((value) => (Number.isSafeInteger(Number(value)) ? Number(value) : value));
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      integer,
      fc.oneof(
        fc.string({ unit: "binary" }),
        fc.boolean(),
        fc.constant(null),
        fc.integer().map((n) => n / 8),
      ),
      fc.array(tie("value")),
      fc.dictionary(fc.stringMatching(/^[a-z:,[]*$/), tie("value"), { noNullPrototype: true }),
    ),
  }));
  fc.assert(
    fc.property(value, (value) => void expect(parseJson(stringifyJson(value))).toEqual(value)),
    SEEDED,
  );
});

test.each([
  '{"__proto__":{"admin":true}}',
  '{"__proto__":1}',
  '{"isLosslessNumber":true}',
  '{"constructor":1,"toJSON":2}',
  '"\\u0000\\ud800"',
])("a big integer beside %s changes nothing about it", (other) => {
  const text = `[${other},${BIG}]`;
  expect(stringifyJson([JSON.parse(other), BIG])).toBe(text);
  expect(JSON.stringify(parseJson(text)![0])).toBe(other);
});

test("long numbers are found wherever they stand, and digits within a string or a key stay as they are", () => {
  const text = String.raw`{"__proto__":12345678901234567890,"a\\":[":12345678901234567890","\":12345678901234567890"],"b":1,"b":-12345678901234567891}`;
  expect(Object.entries(parseJson(text))).toEqual([
    ["__proto__", 12345678901234567890n],
    ["a\\", [":12345678901234567890", '":12345678901234567890']],
    ["b", -12345678901234567891n],
  ]);
});
