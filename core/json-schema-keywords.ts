import { FORMATS, matcherOf, type Matcher, type PatternAllowance } from "./json-schema-patterns.js";
import { fieldsOf, isFields, type Fields } from "./spec/loose.js";
import { quoted, suggestion } from "./spec/wording.js";
import type { Key } from "./workflow/path.js";

export interface SchemaFault {
  keys: Key[];
  message: string;
}

/** Is added to every subschema, so that the work of a validation can be counted. */
export const WORK_KEYWORD = "countsAsWork";

const SUBSCHEMAS_MAX = 10_000;
/** The validator's code nests once for each earlier entry, on the way down, and has to fit the stack. */
const ENTRIES_MAX = 1000;
const FAULTS_MAX = 100;

const TYPES = new Set(["null", "boolean", "integer", "number", "string", "array", "object"]);

type Rule = [holds: (value: unknown) => boolean, message: string];

const isText = (value: unknown): value is string => typeof value === "string";
const isNames = (value: unknown): value is string[] => Array.isArray(value) && value.every(isText);
const isTypes = (value: unknown) => isNames(value) && value.length > 0 && value.every((type) => TYPES.has(type));

function each<Entry>(keywords: string, entry: Entry): [string, Entry][] {
  return keywords.split(" ").map((keyword) => [keyword, entry]);
}

const KEYWORDS = new Map<string, Rule | "schema" | "list" | "map" | "note">([
  ["type", [(value) => isTypes([value].flat()), `must be one of ${[...TYPES].join(", ")}, or a list of them`]],
  ...each("properties patternProperties dependentSchemas $defs definitions", "map" as const),
  ...each("allOf anyOf oneOf prefixItems", "list" as const),
  ...each("items contains unevaluatedItems not if then else", "schema" as const),
  ...each("additionalProperties unevaluatedProperties propertyNames", "schema" as const),
  ["required", [isNames, "must be a list of property names"]],
  [
    "dependentRequired",
    [(value) => isFields(value) && Object.values(value).every(isNames), "must map names to lists of names"],
  ],
  ["enum", [(value) => Array.isArray(value) && value.length > 0, "must be a list that is not empty"]],
  ["const", [() => true, ""]],
  ["multipleOf", [(value) => typeof value === "number" && value > 0, "must be a number above 0"]],
  ...each<Rule>("minimum maximum exclusiveMinimum exclusiveMaximum", [Number.isFinite, "must be a number"]),
  ...each<Rule>("minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties", [
    (value) => Number.isInteger(value) && Number(value) >= 0,
    "must be a whole number from 0 up",
  ]),
  ...each<Rule>("uniqueItems nullable", [(value) => typeof value === "boolean", "must be true or false"]),
  ...each<Rule>("$ref pattern format title description", [isText, "must be text"]),
  ...each("$schema $id id $comment default examples example deprecated readOnly writeOnly", "note" as const),
  ...each("contentEncoding contentMediaType contentSchema discriminator", "note" as const),
]);

/** What a `$ref` points at. Only a JSON Pointer into the schema itself leads anywhere. */
export function targetOf(root: unknown, reference: string): unknown {
  try {
    const [start, ...keys] = reference
      .split("/")
      .map((key) => decodeURIComponent(key).replaceAll("~1", "/").replaceAll("~0", "~"));
    const step = (holder: unknown, key: string) =>
      Object.hasOwn(holder ?? {}, key) ? (holder as Fields)[key] : undefined;
    return start === "#" ? keys.reduce(step, root) : undefined;
  } catch {
    return undefined;
  }
}

/** Reads a JSON Schema (2020-12) for its faults, and makes the copy that is compiled, which has no notes. */
export class SchemaReading {
  readonly faults: SchemaFault[] = [];
  readonly matchers = new Map<string, Matcher>();
  readonly subschemas = new Set<unknown>([true, false]);
  readonly copy: Fields;
  readonly #references: { keys: Key[]; reference: string }[] = [];

  constructor(
    root: Fields,
    private readonly allowance: PatternAllowance,
  ) {
    const copy = this.#schema(root, [], 0);
    this.copy = fieldsOf(copy);
    if (this.faults.length > 0) return;
    for (const { keys, reference } of this.#references) {
      if (!this.subschemas.has(targetOf(copy, reference)))
        this.#fault(
          keys,
          `must point at a schema within this one, as "#/$defs/name" does, but is ${quoted(reference)}`,
        );
    }
  }

  #fault(keys: Key[], message: string): undefined {
    if (this.faults.length < FAULTS_MAX) this.faults.push({ keys, message });
  }

  #schema(schema: unknown, keys: Key[], entries: number): unknown {
    if (typeof schema === "boolean" || this.faults.length === FAULTS_MAX) return schema;
    if (!isFields(schema)) {
      const isTuple = Array.isArray(schema) && keys.at(-1) === "items";
      return this.#fault(
        keys,
        isTuple
          ? "must be one schema; a tuple is written as prefixItems"
          : "must be a schema: an object, true or false",
      );
    }
    const copy: Fields = { [WORK_KEYWORD]: true };
    if (this.subschemas.add(copy).size === SUBSCHEMAS_MAX + 3)
      this.#fault([], `must hold at most ${SUBSCHEMAS_MAX} schemas`);
    if (this.subschemas.size > SUBSCHEMAS_MAX + 2) return copy;
    for (const [keyword, value] of Object.entries(schema)) {
      const rule = KEYWORDS.get(keyword);
      if (rule === "note" || keyword.startsWith("x-") || this.faults.length === FAULTS_MAX) continue;
      const here = [...keys, keyword];
      // A misspelt keyword would check nothing.
      if (!rule)
        this.#fault(
          here,
          `is not a known JSON Schema keyword${suggestion(keyword, KEYWORDS) || '; start one of your own with "x-"'}`,
        );
      else if (rule === "schema") copy[keyword] = this.#schema(value, here, entries);
      else if (rule === "list" || rule === "map") copy[keyword] = this.#entries(rule, value, here, entries);
      else if (rule[0](value)) copy[keyword] = value;
      else this.#fault(here, rule[1]);
    }
    if (isText(copy.$ref)) this.#references.push({ keys: [...keys, "$ref"], reference: copy.$ref });
    if (isText(copy.pattern)) this.#pattern(copy.pattern, [...keys, "pattern"]);
    for (const pattern of Object.keys(fieldsOf(copy.patternProperties)))
      this.#pattern(pattern, [...keys, "patternProperties", pattern]);
    // zod gives its exact rule as a pattern, beside the nearest format.
    if (isText(copy.pattern) || !Object.hasOwn(FORMATS, String(copy.format))) delete copy.format;
    return copy;
  }

  #entries(kind: "list" | "map", value: unknown, keys: Key[], above: number): unknown {
    if (kind === "map" && !isFields(value)) return this.#fault(keys, "must be an object of schemas");
    if (kind === "list" && !(Array.isArray(value) && value.length > 0))
      return this.#fault(keys, "must be a list of schemas that is not empty");
    const given = Object.entries(value as Fields);
    const entries = keys.at(-1) === "$defs" || keys.at(-1) === "definitions" ? 0 : above + given.length;
    if (entries > ENTRIES_MAX)
      return this.#fault(keys, `must have at most ${ENTRIES_MAX} entries, with those of the schemas around it`);
    if (kind === "list") return given.map(([, schema], index) => this.#schema(schema, [...keys, index], entries));
    // With its tag first, the wrong member of a union fails before it has gone into the rest.
    const isTag = (schema: unknown) => Number("const" in fieldsOf(schema) || "enum" in fieldsOf(schema));
    const copies = given.map(([name, schema]) => [name, this.#schema(schema, [...keys, name], entries)] as const);
    return Object.fromEntries(copies.sort(([, a], [, b]) => isTag(b) - isTag(a)));
  }

  #pattern(pattern: string, keys: Key[]): void {
    const matcher = this.matchers.get(pattern) ?? matcherOf(pattern, this.allowance);
    if (isText(matcher)) this.#fault(keys, matcher);
    else this.matchers.set(pattern, matcher);
  }
}
