import { stringifyJson, type Json } from "../json.js";
import { CONTENT_BYTES_MAX } from "../limits.js";
import type { Condition, Value } from "../spec/types.js";
import { parsePath, splitText, type Key } from "./path.js";

/** A Value that cannot be worked out from this Run's data. It fails its Step. */
export class BadValue extends Error {}

/** What the first name of a path stands for where a Value is used. `steps` and `errors` take the Step's id too. */
export type Names = (root: string, stepId: string) => Json | undefined;

function child(value: Json | undefined, key: Key): Json | undefined {
  if (typeof value !== "object" || value === null || !Object.hasOwn(value, key)) return undefined;
  return (value as Record<Key, Json>)[key];
}

function lookUp(path: string, names: Names): Json | undefined {
  const [root = "", ...keys] = parsePath(path) ?? [];
  const stepId = root === "steps" || root === "errors" ? String(keys.shift()) : "";
  return keys.reduce(child, names(root, stepId));
}

function need(path: string, names: Names): Json {
  const value = lookUp(path, names);
  if (value === undefined) throw new BadValue(`there is nothing at ${path}`);
  return value;
}

function fill(text: string, names: Names): string {
  let filled = "";
  for (const [index, part] of splitText(text).entries()) {
    const value = index % 2 === 0 ? part : need(part, names);
    filled += typeof value === "string" ? value : stringifyJson(value);
    if (filled.length > CONTENT_BYTES_MAX) throw new BadValue("a text is over the limit on content");
  }
  return filled;
}

/** What a path leads to is data, and is never evaluated in its turn. */
export function evaluate(value: Value, names: Names): Json {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => evaluate(item, names));
  if (value.$literal !== undefined) return value.$literal;
  if (typeof value.$text === "string") return fill(value.$text, names);
  if (typeof value.$ref === "string") {
    if (value.default === undefined) return need(value.$ref, names);
    return lookUp(value.$ref, names) ?? evaluate(value.default, names);
  }
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, evaluate(item, names)]));
}

export const kindOf = (value: Json): string =>
  value === null
    ? "null"
    : Array.isArray(value)
      ? "a list"
      : typeof value === "object"
        ? "an object"
        : typeof value === "string"
          ? "text"
          : typeof value === "boolean"
            ? "a boolean"
            : "a number";

/** Comparing text with a number is refused, as any answer to it could send money the wrong way. */
function isLess(a: Json, b: Json): boolean {
  const kind = kindOf(a);
  if (kind !== kindOf(b) || (kind !== "a number" && kind !== "text"))
    throw new BadValue(`${kind} cannot be compared with ${kindOf(b)}`);
  return (a as number) < (b as number);
}

function isSame(a: Json | undefined, b: Json | undefined): boolean {
  if (typeof a !== "object" || typeof b !== "object" || a === null || b === null) return a === b;
  const keys = Object.keys(a);
  return (
    kindOf(a) === kindOf(b) &&
    keys.length === Object.keys(b).length &&
    keys.every((key) => isSame(child(a, key), child(b, key)))
  );
}

export function holds(condition: Condition, names: Names): boolean {
  const both = (values: [Value, Value]): [Json, Json] => [evaluate(values[0], names), evaluate(values[1], names)];
  if ("not" in condition) return !holds(condition.not, names);
  if ("all" in condition) return condition.all.every((part) => holds(part, names));
  if ("any" in condition) return condition.any.some((part) => holds(part, names));
  if ("exists" in condition) return (lookUp(condition.exists, names) ?? null) !== null;
  if ("equals" in condition) return isSame(...both(condition.equals));
  if ("lessThan" in condition) return isLess(...both(condition.lessThan));
  if ("greaterThan" in condition) return isLess(...(both(condition.greaterThan).reverse() as [Json, Json]));
  const value = evaluate(condition.is, names);
  if (typeof value !== "boolean") throw new BadValue(`a condition needs true or false, and got ${kindOf(value)}`);
  return value;
}
