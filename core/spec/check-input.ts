import type { Problem } from "../errors.js";
import { isFields } from "./loose.js";
import { PROBLEMS_MAX } from "./problems.js";
import { typeOf } from "./schema-shape.js";
import { childOf, shapeOfJson, unionOf, wordsFor, type Form, type ObjectForm, type Shape } from "./shape.js";
import { at, briefly, suggestion } from "./wording.js";

/** Where a Value cannot fit a Shape, whatever its paths lead to. */
export function misfitsOf(value: unknown, shape: Shape, path: string, isLiteral = false): Problem[] {
  if (!shape) return [];
  if (shape.length === 0) return [{ path, message: "is not allowed here" }];
  if (!isLiteral && isFields(value)) {
    if ("$literal" in value) return misfitsOf(value.$literal, shape, at(path, "$literal"), true);
    if ("$text" in value) return shape.some(({ type }) => type === "string") ? [] : [wrongType("", shape, path)];
    // What a path leads to is left to the tool, which may convert it.
    if ("$ref" in value) return value.default === undefined ? [] : misfitsOf(value.default, shape, at(path, "default"));
    if (Object.keys(value).some((key) => key.startsWith("$"))) return [];
  }
  const forms = shape.filter(({ type }) => type === typeOf(value) || (type === "integer" && Number.isInteger(value)));
  if (forms.length === 0) return [wrongType(value, shape, path)];
  if (typeof value !== "object" || value === null) return scalarMisfits(value, forms, path);
  return entryMisfits(value, forms, path, isLiteral);
}

function entryMisfits(value: object, forms: Form[], path: string, isLiteral: boolean): Problem[] {
  const possible = forms.filter((form) => form.type !== "object" || wrongKeys(value, form).next().done);
  const [first] = forms;
  const problems: Problem[] = [];
  if (possible.length === 0 && forms.length > 1)
    return [{ path, message: "has the keys of none of the forms it may take" }];
  if (possible.length === 0 && first?.type === "object") {
    for (const key of wrongKeys(value, first)) {
      const message = Object.hasOwn(value, key)
        ? `is not a known key${suggestion(key, first.fields, "keys")}`
        : "is required";
      if (problems.push({ path: at(path, key), message }) > PROBLEMS_MAX) break;
    }
  }
  // Each entry is held against all the forms at once, since trying them in turn takes exponential time.
  for (const [key, item] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
    if (problems.length > PROBLEMS_MAX) break;
    const inner = unionOf((possible.length > 0 ? possible : forms).map((form) => childOf(form, key)));
    if (inner?.length !== 0 || Array.isArray(value)) problems.push(...misfitsOf(item, inner, at(path, key), isLiteral));
  }
  return problems;
}

function wrongType(value: unknown, shape: readonly Form[], path: string): Problem {
  const found = typeof value === "number" ? String(value) : wordsFor(shapeOfJson(value) ?? []);
  return { path, message: `must be ${wordsFor(shape)}, but is ${found}` };
}

function scalarMisfits(value: unknown, forms: Form[], path: string): Problem[] {
  const lists = forms.map((form) => ("among" in form ? form.among : undefined));
  if (lists.some((list) => !list || list.has(value))) return [];
  function* keys() {
    for (const list of lists)
      for (const allowed of list ?? []) yield typeof allowed === "object" && allowed ? "…" : String(allowed);
  }
  const size = lists.reduce((sum, list) => sum + (list?.size ?? 0), 0);
  return [{ path, message: `must be one of ${briefly({ size, keys })}` }];
}

/** The keys that are missing, and those that are too many. */
function* wrongKeys(value: object, form: ObjectForm): Generator<string> {
  for (const key of form.required ?? []) if (!Object.hasOwn(value, key)) yield key;
  for (const key of Object.keys(value)) if (childOf(form, key)?.length === 0) yield key;
}
