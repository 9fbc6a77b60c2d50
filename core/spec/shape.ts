import type { Key } from "../workflow/path.js";
import { isFields } from "./loose.js";

/** The forms that a value can take, or `undefined` if it can be anything. A Shape errs only by allowing too much. */
export type Shape = readonly Form[] | undefined;

/** Worked out when it is asked for, because a schema may refer to itself. */
export type LazyShape = () => Shape;

export type Form =
  { type: "null" | "boolean" | "number" | "integer" | "string"; among?: ReadonlySet<unknown> } | ArrayForm | ObjectForm;

export interface ArrayForm {
  type: "array";
  first: readonly LazyShape[];
  rest: LazyShape;
}

export interface ObjectForm {
  type: "object";
  fields: ReadonlyMap<string, LazyShape>;
  rest: LazyShape;
  required?: readonly string[];
}

/** A wider union counts as anything, which keeps the cost of a check the same however wide it is. */
const FORMS_MAX = 64;

export const NOTHING: readonly Form[] = [];
export const NULL: readonly Form[] = [{ type: "null" }];
const BOOLEAN: readonly Form[] = [{ type: "boolean" }];
export const NUMBER: readonly Form[] = [{ type: "number" }];
export const TEXT: readonly Form[] = [{ type: "string" }];

export function unionOf(shapes: Iterable<Shape>): Shape {
  const forms = new Set<Form>();
  for (const shape of shapes) {
    if (!shape) return undefined;
    for (const form of shape) forms.add(form);
    if (forms.size > FORMS_MAX) return undefined;
  }
  return [...forms];
}

export const arrayOf = (first: Shape[], rest: Shape): Shape => [
  { type: "array", first: first.map((shape) => () => shape), rest: () => rest },
];

export const objectOf = (fields: (readonly [string, Shape])[]): Shape => [
  { type: "object", fields: new Map(fields.map(([key, shape]) => [key, () => shape])), rest: () => NOTHING },
];

/** The Shape of some JSON, given that of each thing in it. */
export function shapeOfJson(
  json: unknown,
  inner: (item: unknown, key: Key) => Shape = (item) => shapeOfJson(item),
): Shape {
  if (Array.isArray(json)) return arrayOf(json.map(inner), NOTHING);
  if (isFields(json)) return objectOf(Object.entries(json).map(([key, item]) => [key, inner(item, key)]));
  if (json === null) return NULL;
  return typeof json === "string"
    ? TEXT
    : typeof json === "number"
      ? NUMBER
      : typeof json === "boolean"
        ? BOOLEAN
        : undefined;
}

export function childOf(form: Form, key: Key): Shape {
  if (form.type === "object") return (form.fields.get(String(key)) ?? form.rest)();
  if (form.type !== "array") return NOTHING;
  if (key === "length") return NUMBER;
  return /^(?:0|[1-9]\d*)$/.test(String(key)) ? (form.first[Number(key)] ?? form.rest)() : NOTHING;
}

const items = new WeakMap<ArrayForm, Shape>();

/** Anything, where no item can exist: what is never reached is not refused. */
export function itemOf(shape: Shape): Shape {
  const lists = shape?.filter((form) => form.type === "array") ?? [];
  for (const list of lists)
    if (!items.has(list)) items.set(list, unionOf([...list.first, list.rest].map((item) => item())));
  const item = unionOf(lists.map((list) => items.get(list)));
  return item?.length ? item : undefined;
}

const TYPE_WORDS: Record<Form["type"], string> = {
  null: "null",
  boolean: "true or false",
  number: "a number",
  integer: "a whole number",
  string: "text",
  array: "a list",
  object: "an object",
};

export const wordsFor = (forms: readonly Pick<Form, "type">[]): string =>
  [...new Set(forms.map(({ type }) => TYPE_WORDS[type]))].join(" or ");

/** Whether a value of this Shape can have the type. */
export const canBe = (shape: Shape, wanted: Form["type"]): boolean =>
  !shape?.length || shape.some(({ type }) => type === wanted || (type === "integer" && wanted === "number"));
