import { z } from "zod";
import { check, messageOf } from "../../core/check.js";
import { oversize, textContent } from "../../core/content.js";
import { InvalidArgument } from "../../core/errors.js";
import { RUN_ID, VERSION_HASH } from "../../core/ids.js";
import { malformedParts } from "../../core/parts.js";
import { runNotFound } from "../../core/run/decide.js";
import type { Content } from "../../gen/runnel/v1/record.js";

/** Names go into PostgreSQL, which refuses NUL, and into logs and terminals. */
export const name = (length = 256) =>
  z
    .string()
    .max(length, `must be at most ${length} characters`)
    .regex(/^[^\p{Cc}\p{Cs}]*$/u, "must not hold control characters or half a surrogate pair");

/** Free text that is kept small, as a Run's state or an error may carry it. */
export const words = (length: number) =>
  z
    .string()
    .max(length, `must be at most ${length} characters`)
    .transform((text) => text.toWellFormed());

/** The Scope is repeated in every Commit. */
const LABELS_MAX = 32;

export const labels = z
  .record(name(64).min(1), name())
  .refine((all) => Object.keys(all).length <= LABELS_MAX, `there can be at most ${LABELS_MAX}`);

export const scopeSchema = z.object({ tenant: name(), principal: name(), labels });

export const idempotencyKey = words(1024);

export const alias = name().refine((text) => !VERSION_HASH.test(text), "must not look like a Version's hash");

/** Text that is not a UUID cannot name a Run, and must not reach a subject. */
export function runIdOf(text: string): string {
  const runId = typeof text === "string" && text.length === 36 ? text.toLowerCase() : "";
  if (!RUN_ID.test(runId)) throw runNotFound(JSON.stringify(String(text).slice(0, 64)));
  return runId;
}

const count = z
  .int()
  .min(0)
  .max(2 ** 32 - 1);

export const seqOf = (after: number): number => check(count, after, "after");
export const limitOf = (limit: number | undefined): number =>
  check(count.min(1).optional(), limit, "limit") ?? Infinity;

/** `what` reads like "The input". */
export function checkedContent(what: string, content: Content | undefined): Content {
  const { text = "", json = "" } = content ?? {};
  const tooLarge = oversize(what, text, json);
  if (tooLarge) throw tooLarge;
  if (!json) return textContent(text);
  if (text) throw new InvalidArgument(`${what} has both \`text\` and \`json\`.`);
  try {
    JSON.parse(json);
  } catch (error) {
    throw new InvalidArgument(`${what} is not valid JSON: ${messageOf(error)}`);
  }
  const malformed = malformedParts(what, { text, json });
  if (malformed) throw malformed;
  return { text, json };
}
