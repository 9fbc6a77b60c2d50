import formats from "ajv-formats";
import { RE2JS } from "re2js";
import { z } from "zod";

/** A short pattern can compile to a long program, so the schemas of one Spec share a number of instructions. */
export const patternAllowance = () => ({ left: 200_000 });
export type PatternAllowance = ReturnType<typeof patternAllowance>;

export interface Matcher {
  test(text: string): boolean;
  programSize?(): number;
}

const PATTERN_CHARS_MAX = 4096;
/** Each character of a text can cost this many steps. */
const PROGRAM_SIZE_MAX = 10_000;

/** These of zod's own need lookaheads, which RE2 lacks. Each has a fixed few, so none backtracks far. */
const ZOD_PATTERNS = new Map(
  [z.regexes.duration, z.regexes.hostname, z.regexes.domain, z.regexes.iban, z.regexes.emoji()].map((pattern) => [
    pattern.source,
    pattern,
  ]),
);

/** So does what pydantic writes for a Decimal. N stands for a number of digits. */
const DECIMAL_PATTERNS = new Set(
  [
    String.raw`\d*\.?\d*$`,
    String.raw`\d*\.?\d{0,N}0*$`,
    String.raw`(?:\d{0,N}|(?=[\d.]{1,N}0*$)\d*\.\d*0*$)`,
    String.raw`(?:\d{0,N}|(?=[\d.]{1,N}0*$)\d{0,N}\.\d{0,N}0*$)`,
  ].map((end) => `^(?!^[-+.]*$)[+-]?0*${end}`),
);
/** Those backtrack on long text that is no number, so they are not shown any. */
const SHORT_DECIMAL = /^[+-]?\d{0,100}(?:\.\d{0,100})?$/;

/** A tenant writes the pattern and a model the text, so matching must take linear time. Gives why not, if it cannot. */
export function matcherOf(pattern: string, allowance: PatternAllowance): Matcher | string {
  const known = ZOD_PATTERNS.get(pattern);
  if (known) return known;
  if (pattern.length > PATTERN_CHARS_MAX) return `must be at most ${PATTERN_CHARS_MAX} characters`;
  if (allowance.left < 0) return "comes after more patterns, or longer ones, than one Spec may have";
  try {
    if (!pattern.includes(",N}") && DECIMAL_PATTERNS.has(pattern.replace(/,\d{1,3}\}/g, ",N}"))) {
      const decimal = new RegExp(pattern);
      return { test: (text) => SHORT_DECIMAL.test(text) && decimal.test(text) };
    }
    const compiled = RE2JS.compile(RE2JS.translateRegExp(pattern));
    allowance.left -= compiled.programSize();
    return compiled.programSize() > PROGRAM_SIZE_MAX
      ? "repeats too much; use minLength and maxLength for lengths"
      : compiled;
  } catch (error) {
    const cause = error instanceof Error ? error.message.replace("error parsing regexp: ", "").slice(0, 200) : "";
    return `is not a pattern that RE2 can match in linear time (${cause}); it has no lookarounds, backreferences or counts above 1000`;
  }
}

function format(name: Parameters<typeof formats.default.get>[0], charsMax: number): (text: string) => boolean {
  const definition = formats.default.get(name);
  const check = (typeof definition === "object" && "validate" in definition ? definition.validate : definition) as
    RegExp | ((text: string) => boolean);
  return (text) => text.length <= charsMax && (check instanceof RegExp ? check.test(text) : check(text));
}

/** The formats that are checked. Any other is a note for the reader, as the standard has it. */
export const FORMATS: Record<string, (text: string) => boolean> = {
  date: format("date", 10),
  // Python writes a time of day with no offset.
  time: format("iso-time", 100),
  "date-time": format("date-time", 100),
  email: format("email", 320),
  hostname: format("hostname", 254),
  ipv4: format("ipv4", 15),
  ipv6: format("ipv6", 45),
  uuid: format("uuid", 45),
  // zod and pydantic both take URLs that are not ASCII, and a data URL can be very long.
  uri: (text) => /^[a-z][a-z\d+.-]{0,100}:/i.test(text) && !/\s/.test(text),
};
