import fc from "fast-check";
import { expect, test } from "vitest";
import { redactJson } from "./redact-content.js";
import { redactor } from "./redact.js";

const inJson = (text: string) => JSON.stringify(text).slice(1, -1);
const ENCODERS = [
  (text: string) => text,
  inJson,
  (text: string) => inJson(inJson(text).replaceAll("/", "\\/")),
  (text: string) => text.replace(/\W/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
  encodeURIComponent,
  (text: string) => encodeURIComponent(encodeURIComponent(text)),
  (text: string) => new URLSearchParams({ k: text }).toString().slice(2),
  (text: string) => text.replace(/\W/gu, (character) => `&#${character.codePointAt(0)};`),
];
const secrets = fc.string({ unit: fc.constantFrom(..."abcXYZ019-_./+=\"\\&<' %$(é😀"), minLength: 12, maxLength: 200 });

test("a secret is found however it is escaped", () => {
  const property = fc.property(secrets, (middle) => {
    const secret = `k${middle}k`;
    const redact = redactor([secret]);
    for (const encode of ENCODERS) expect(redact(`<${encode(secret)}>`)).toMatch(/^<(\[redacted\])+[^k]*>$/);
    for (const before of ["", "u", "u:"])
      expect(redact(Buffer.from(before + secret).toString("base64"))).toMatch(/^.{0,3}(\[redacted\])+.{0,4}$/);
  });
  fc.assert(property, { seed: 1, numRuns: 25 });
});

test("a long secret is found, and a short one is not taken out of other words", () => {
  const long = Array.from({ length: 2000 }, (_, index) => `${index}-`).join("");
  expect(redactor([long])(long)).toMatch(/^(\[redacted\])+$/);
  expect(redactor(["key"])("monkey key")).toBe("monkey [redacted]");
});

test("a secret that looks like escapes does not stall the search", () => {
  const units = ["\\", "\\u005c", "\\\\u005c", '\\"', "\\/", "%25", "%2525", "&amp;", "&#38;"];
  for (const unit of units) {
    const redact = redactor([`${unit.repeat(128 / unit.length - 1)}!`]);
    for (const text of units.map((other) => other.repeat(400))) expect(redact(text)).toBe(text);
  }
});

test("JSON stays JSON, whether the secret is in a key, a text or a number", () => {
  expect(redactJson({ 12345678: ["x12345678", 12345678, 5, 2n ** 64n] }, redactor(["12345678"]))).toEqual({
    "[redacted]": ["x[redacted]", "[redacted]", 5, 2n ** 64n],
  });
});
