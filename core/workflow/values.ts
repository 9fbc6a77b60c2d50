import { stringifyJson, type Json } from "../json.js";
import { CONTENT_BYTES_MAX, MIB } from "../limits.js";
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

const sizes = new WeakMap<object, number>();

/** No more than the length of its JSON. It is kept, so that the same data is measured once. */
function sizeOf(value: Json | undefined): number {
  if (typeof value !== "object" || value === null) return typeof value === "string" ? value.length + 1 : 1;
  let size = sizes.get(value);
  if (size === undefined) {
    size = 1;
    if (Array.isArray(value)) for (const item of value) size += sizeOf(item);
    else for (const [key, item] of Object.entries(value)) size += key.length + sizeOf(item);
    sizes.set(value, size);
  }
  return size;
}

/** A short Value can refer to large data many times over, so what it takes in is counted before it is put together. */
class Reader {
  #left = CONTENT_BYTES_MAX;

  constructor(private readonly names: Names) {}

  lookUp(path: string): Json | undefined {
    const value = lookUp(path, this.names);
    if ((this.#left -= sizeOf(value)) < 0)
      throw new BadValue(`it takes in over ${CONTENT_BYTES_MAX / MIB} MiB of data`);
    return value;
  }
}

function need(path: string, reader: Reader): Json {
  const value = reader.lookUp(path);
  if (value === undefined) throw new BadValue(`there is nothing at ${path}`);
  return value;
}

function fill(text: string, reader: Reader): string {
  let filled = "";
  for (const [index, part] of splitText(text).entries()) {
    const value = index % 2 === 0 ? part : need(part, reader);
    filled += typeof value === "string" ? value : stringifyJson(value);
  }
  return filled;
}

const constants = new WeakMap<object, boolean>();

/** A long list that is written out in the Spec is looked at for each Commit, and must not be copied each time. */
function isConstant(value: Value): boolean {
  if (typeof value !== "object" || value === null) return true;
  let constant = constants.get(value);
  if (constant === undefined) {
    constant = Object.entries(value).every(([key, item]) => !key.startsWith("$") && isConstant(item));
    constants.set(value, constant);
  }
  return constant;
}

/** What a path leads to is data, and is never evaluated in its turn. */
function build(value: Value, reader: Reader): Json {
  if (typeof value !== "object" || value === null) return value;
  if (isConstant(value)) return value;
  if (Array.isArray(value)) return value.map((item) => build(item, reader));
  if (value.$literal !== undefined) return value.$literal;
  if (typeof value.$text === "string") return fill(value.$text, reader);
  if (typeof value.$ref === "string") {
    if (value.default === undefined) return need(value.$ref, reader);
    return reader.lookUp(value.$ref) ?? build(value.default, reader);
  }
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, build(item, reader)]));
}

export const evaluate = (value: Value, names: Names): Json => build(value, new Reader(names));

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

export function holds(condition: Condition, names: Names, reader = new Reader(names)): boolean {
  const both = (values: [Value, Value]): [Json, Json] => [build(values[0], reader), build(values[1], reader)];
  if ("not" in condition) return !holds(condition.not, names, reader);
  if ("all" in condition) return condition.all.every((part) => holds(part, names, reader));
  if ("any" in condition) return condition.any.some((part) => holds(part, names, reader));
  if ("exists" in condition) return (lookUp(condition.exists, names) ?? null) !== null;
  if ("equals" in condition) return isSame(...both(condition.equals));
  if ("lessThan" in condition) return isLess(...both(condition.lessThan));
  if ("greaterThan" in condition) return isLess(...(both(condition.greaterThan).reverse() as [Json, Json]));
  const value = build(condition.is, reader);
  if (typeof value !== "boolean") throw new BadValue(`a condition needs true or false, and got ${kindOf(value)}`);
  return value;
}
