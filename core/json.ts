import { isInteger, parse, splitNumber, stringify } from "lossless-json";

/** JSON as programs hold it. An integer that a `number` would round is a `bigint`. */
export type Json = null | boolean | number | bigint | string | Json[] | { [key: string]: Json };

/** Only an integer of 16 digits or more can be rounded, and the native parser is many times faster on the rest. */
const LONG_INTEGER = /(?:^|[:,[])\s*-?(?:\d{16}|[\d.]{17,}[eE]\+?\d)/;
/** From here on JavaScript itself writes a `number` with an exponent, so one that is written so is a quantity. */
const QUANTITY_MIN = 1e21;

function parseNumber(text: string): number | bigint {
  const value = Number(text);
  if (Number.isSafeInteger(value) || !LONG_INTEGER.test(text)) return value;
  if (isInteger(text)) return BigInt(text);
  // Models also write an id as 1234567890123456789.0, or with an exponent.
  const { sign, digits, exponent } = splitNumber(text);
  const whole = Math.abs(value) < QUANTITY_MIN && digits.length <= exponent + 1;
  return whole ? BigInt(sign + digits.padEnd(exponent + 1, "0")) : value;
}

export function parseJson(text: string): Json {
  if (!LONG_INTEGER.test(text)) return JSON.parse(text) as Json;
  return parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue }) as Json;
}

export function stringifyJson(value: unknown): string {
  try {
    return JSON.stringify(value) ?? "null";
  } catch (error) {
    if (!(error instanceof TypeError && error.message.includes("BigInt"))) throw error;
    return stringify(value) ?? "null";
  }
}
