import { LimitExceeded, type Problem } from "../errors.js";
import { SPEC_BYTES_MAX } from "../limits.js";
import { PROBLEMS_MAX, invalidSpec } from "./problems.js";
import { at } from "./wording.js";

/** Lists and objects within one another. Everything that walks a Spec may therefore recurse. */
export const SPEC_NESTING_MAX = 100;

export function checkSize(bytes: number): void {
  if (bytes <= SPEC_BYTES_MAX) return;
  throw new LimitExceeded(`A Spec may be at most ${SPEC_BYTES_MAX} bytes.`, { limit: "specBytes" });
}

/** Why a scalar would not come back the same from the stored form, if it would not. */
function faultOf(value: unknown): string | undefined {
  if (typeof value === "string") return value.isWellFormed() ? undefined : "holds half of a surrogate pair";
  if (typeof value === "boolean" || value === null) return undefined;
  if (typeof value !== "number" && typeof value !== "bigint")
    return `must be JSON, but is ${value === undefined ? "undefined" : `a ${typeof value}`}`;
  const size = Math.abs(Number(value));
  // From 1e21 on a number is written with an exponent, and nobody takes it for exact.
  if (size > Number.MAX_SAFE_INTEGER && (typeof value === "bigint" || size < 1e21))
    return `is an integer past ±${Number.MAX_SAFE_INTEGER}, which a number would round; write it as text`;
  if (typeof value === "bigint") return "must be JSON, but is a bigint";
  return Number.isFinite(value) ? undefined : `must be JSON, but is ${value}`;
}

/**
 * A copy of the input that shares nothing and has no unset field, and the places where it is not JSON. Throws for what
 * is too large or deep to be read on. It counts low and stops early, so that a huge object is refused quickly.
 */
export function plainCopyOf(input: unknown): { document: unknown; faults: Problem[] } {
  const faults: Problem[] = [];
  const keys: PropertyKey[] = [];
  const holders = new Set<object>();
  let bytes = 0;

  const here = (message: string): Problem => ({ path: at("", ...keys), message });
  const note = (message: string | undefined) => message && faults.length <= PROBLEMS_MAX && faults.push(here(message));

  function copyAt(key: string | number, value: unknown): unknown {
    keys.push(key);
    if (typeof key === "string") note(key === "__proto__" ? "is not allowed as a key" : faultOf(key));
    checkSize((bytes += typeof key === "string" ? key.length + 1 : 1));
    const copied = copy(value);
    keys.pop();
    return copied;
  }

  function copy(value: unknown): unknown {
    if (typeof value === "string") checkSize((bytes += value.length));
    if (typeof value !== "object" || value === null) {
      note(faultOf(value));
      return value === 0 ? 0 : value;
    }
    const refusal = refusalOf(value, holders);
    if (refusal) throw invalidSpec([here(refusal)]);
    if (Array.isArray(value)) checkSize(bytes + value.length);
    holders.add(value);
    const copied = Array.isArray(value)
      ? Array.from(value, (item, index) => copyAt(index, item))
      : Object.fromEntries(
          Object.entries(value).flatMap(([key, item]) => (item === undefined ? [] : [[key, copyAt(key, item)]])),
        );
    holders.delete(value);
    return copied;
  }

  return { document: copy(input), faults };
}

function refusalOf(value: object, holders: Set<object>): string | undefined {
  if (holders.has(value)) return "holds itself";
  if (holders.size === SPEC_NESTING_MAX) return `is nested more than ${SPEC_NESTING_MAX} deep`;
  if (ArrayBuffer.isView(value)) return "bytes must be decoded to text first";
  return isPlain(value) ? undefined : `must be plain JSON, but is an instance of ${value.constructor?.name}`;
}

/** A list, or an object of no class. It may come from another realm. */
export function isPlain(value: unknown): value is Record<string, unknown> | unknown[] {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value) as object | null;
  return Array.isArray(value) || prototype === null || Object.getPrototypeOf(prototype) === null;
}
