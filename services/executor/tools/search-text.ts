import { setImmediate } from "node:timers/promises";
import { RE2JS } from "re2js";
import { messageOf } from "../../../core/check.js";

const PROGRAM_SIZE_MAX = 2000;
/** A match costs up to a step for each character and instruction. This many take some tens of milliseconds at worst. */
const STEPS_AT_ONCE = 1_000_000;
/** Stretches overlap by this much, as a match may span lines, and a line may be longer than a stretch. */
const OVERLAP = 200;
const SEARCH_MS_MAX = 10_000;

export interface Found {
  matches: { start: number; end: number }[];
  /** Where a further search would begin, if the text was not searched to its end. */
  nextOffset: number | undefined;
}

function compile(pattern: string): RE2JS {
  let program: RE2JS;
  try {
    program = RE2JS.compile(RE2JS.translateRegExp(pattern), RE2JS.MULTILINE);
  } catch (cause) {
    const why = `${messageOf(cause)}. Lookarounds and backreferences are not supported.`;
    throw new Error(`The pattern cannot be used: ${why}`, { cause });
  }
  if (program.programSize() > PROGRAM_SIZE_MAX) throw new Error("The pattern repeats too much. Use smaller counts.");
  return program;
}

/** A model writes the pattern, so it is matched in linear time, a stretch at a time, with other work in between. */
export async function searchText(
  text: string,
  pattern: string,
  { offset, limit, signal }: { offset: number; limit: number; signal: AbortSignal },
): Promise<Found> {
  const program = compile(pattern);
  const stretch = Math.floor(STEPS_AT_ONCE / Math.max(20, program.programSize()));
  const untilMs = performance.now() + SEARCH_MS_MAX;
  const matches: Found["matches"] = [];
  for (let from = offset; from < text.length; await setImmediate(undefined, { signal })) {
    if (matches.length >= limit || performance.now() > untilMs) return { matches, nextOffset: from };
    // The character before shows whether `from` begins a line or a word.
    const base = Math.max(0, from - 1);
    const rest = text.slice(base, from + stretch);
    const isLast = from + stretch >= text.length;
    const lineEnd = isLast ? 0 : rest.lastIndexOf("\n");
    const piece = lineEnd > 2 * OVERLAP ? rest.slice(0, lineEnd) : rest;
    const sure = isLast ? piece.length : piece.length - OVERLAP;
    const matcher = program.matcher(piece);
    if (matcher.find(from - base) && matcher.start() <= sure) {
      matches.push({ start: base + matcher.start(), end: base + matcher.end() });
      from = base + Math.max(matcher.end(), matcher.start() + 1);
    } else from = base + sure;
  }
  return { matches, nextOffset: undefined };
}
