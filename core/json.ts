import { isInteger, splitNumber, stringify } from "lossless-json";

/** JSON as programs hold it. An integer that a `number` would round is a `bigint`. */
export type Json = null | boolean | number | bigint | string | Json[] | { [key: string]: Json };

/** Only an integer of 16 digits or more can be rounded. */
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

/** The same valid JSON with each long number as a string. */
function withLongNumbersQuoted(json: string): string {
  const pieces: string[] = [];
  const token = /"|-?\d[\d.eE+-]*/g;
  const inString = /"|\\./g;
  let copied = 0;
  for (let found; (found = token.exec(json));) {
    if (found[0] === '"') {
      inString.lastIndex = token.lastIndex;
      while (inString.exec(json)?.[0] !== '"');
      token.lastIndex = inString.lastIndex;
    } else if (LONG_INTEGER.test(found[0])) {
      pieces.push(json.slice(copied, found.index), `"${found[0]}"`);
      copied = token.lastIndex;
    }
  }
  return pieces.join("") + json.slice(copied);
}

/** Where `quoted` has a string in place of a number, that string has the number's every digit. */
function exactly(rounded: Json, quoted: Json): Json {
  if (typeof rounded === "number" && typeof quoted === "string") return parseNumber(quoted);
  if (typeof rounded !== "object" || rounded === null) return rounded;
  const [fields, others] = [rounded, quoted] as [Record<string, Json>, Record<string, Json>];
  for (const [key, value] of Object.entries(fields)) fields[key] = exactly(value, others[key] ?? null);
  return rounded;
}

/** On long strings two native parses take a tenth of the time of a lossless one, which reads a character at a time. */
export function parseJson(text: string): Json {
  const value = JSON.parse(text) as Json;
  if (!LONG_INTEGER.test(text)) return value;
  const quoted = withLongNumbersQuoted(text);
  return quoted.length === text.length ? value : exactly(value, JSON.parse(quoted) as Json);
}

export function stringifyJson(value: unknown): string {
  try {
    return JSON.stringify(value) ?? "null";
  } catch (error) {
    if (!(error instanceof TypeError && error.message.includes("BigInt"))) throw error;
    return stringify(value) ?? "null";
  }
}
