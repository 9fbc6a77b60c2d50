import { Ajv2020, type ErrorObject, type ValidateFunction } from "ajv/dist/2020.js";
import { messageOf } from "./check.js";
import { InvalidArgument } from "./errors.js";
import { SchemaReading, WORK_KEYWORD, type SchemaFault } from "./json-schema-keywords.js";
import { FORMATS, patternAllowance } from "./json-schema-patterns.js";
import { canonical } from "./spec/canonical.js";
import type { JsonSchema } from "./spec/types.js";
import { at } from "./spec/wording.js";

/** Says why some JSON text does not fit, if it does not. */
export type Validator = (json: string) => string | undefined;

const ERRORS_SHOWN = 10;
const ERROR_CHARS_MAX = 400;
/** Gathering every error takes more than linear time, so of longer text only the first is told. */
const ALL_ERRORS_CHARS_MAX = 16 * 1024;
/** Units of work that any text is allowed, however short. */
const WORK_FLOOR = 100_000;

/** A match can take a step for each character and instruction. This many is about a second at the worst. */
const MATCHING_STEPS_MAX = 40_000_000;

const TOO_DEEP = "it is nested too deeply";

class TooMuchWork extends Error {}

const hasNoRepeat = (items: unknown[]): boolean => new Set(items.map(canonical)).size === items.length;

/** Allows for the rounding that makes 19.99 / 0.01 no integer. */
function isMultiple(value: number, step: number): boolean {
  const times = value / step;
  if (Number.isInteger(value) && Number.isInteger(step)) return value % step === 0;
  return Math.abs(times - Math.round(times)) <= 4 * Number.EPSILON * Math.abs(times);
}

/** One instance each, so that no schema can reach another tenant's. */
function compile(
  { copy, matchers }: SchemaReading,
  allErrors: boolean,
  spend: (data: unknown) => boolean,
  spendOnMatch: (steps: number) => void,
): ValidateFunction {
  const regExp = Object.assign(
    (pattern: string) => ({
      test(text: string) {
        const matcher = matchers.get(pattern);
        spendOnMatch(text.length * (matcher?.programSize?.() ?? 1));
        return matcher?.test(text) === true;
      },
      toString: () => pattern,
    }),
    { code: "re2js" },
  );
  return new Ajv2020({
    allErrors,
    meta: false,
    validateSchema: false,
    strict: false,
    strictNumbers: true,
    ownProperties: true,
    logger: false,
    formats: FORMATS,
    // Either would make compiling take more than linear time.
    inlineRefs: false,
    code: { regExp, optimize: false },
  })
    .addKeyword({ keyword: WORK_KEYWORD, before: "$ref", schema: false, errors: false, validate: spend })
    .removeKeyword("uniqueItems")
    .addKeyword({
      keyword: "uniqueItems",
      type: "array",
      errors: false,
      error: { message: "must not hold the same item twice" },
      validate: (unique: boolean, items: unknown[]) => !unique || hasNoRepeat(items),
    })
    .removeKeyword("multipleOf")
    .addKeyword({
      keyword: "multipleOf",
      type: "number",
      errors: false,
      error: { message: ({ schema }) => `must be a multiple of ${String(schema)}` },
      validate: (step: number, value: number) => isMultiple(value, step),
    })
    .compile(copy);
}

function validatorOf(reading: SchemaReading): Validator {
  let workLeft = 0;
  const spend = (data: unknown): boolean => {
    if ((workLeft -= typeof data === "string" ? data.length + 1 : 1) < 0) throw new TooMuchWork();
    return true;
  };
  let matchingLeft = 0;
  const spendOnMatch = (steps: number): void => {
    if ((matchingLeft -= steps) < 0) throw new TooMuchWork();
  };
  const toFirstError = compile(reading, false, spend, spendOnMatch);
  let toAllErrors: ValidateFunction | undefined;

  // References can make the work exponential. Without them each subschema sees each character at most once.
  function errorsOf(validate: ValidateFunction, value: unknown, chars: number, floor = WORK_FLOOR): ErrorObject[] {
    workLeft = floor + 2 * reading.subschemas.size * chars;
    const errors = validate(value) ? [] : (validate.errors ?? []);
    validate.errors = null;
    return errors;
  }

  return (json) => {
    let errors: ErrorObject[] = [];
    matchingLeft = MATCHING_STEPS_MAX;
    try {
      const value: unknown = JSON.parse(json);
      errors = errorsOf(toFirstError, value, json.length);
      if (errors.length === 0) return undefined;
      if (json.length <= ALL_ERRORS_CHARS_MAX)
        errors = errorsOf((toAllErrors ??= compile(reading, true, spend, spendOnMatch)), value, 0, 10_000);
    } catch (error) {
      if (error instanceof SyntaxError) return `it is not valid JSON (${error.message})`.toWellFormed();
      if (errors.length === 0) return causeOf(error);
    }
    return [...new Set(errors.slice(0, ERRORS_SHOWN).map(describe))].join("; ");
  };
}

function causeOf(error: unknown): string {
  if (error instanceof RangeError) return TOO_DEEP;
  if (error instanceof TooMuchWork) return "checking it against the schema takes too much work";
  // The library's comparison throws on an object with a key such as "valueOf".
  return "it cannot be compared with the schema's constants";
}

function describe({ instancePath, message, params }: ErrorObject): string {
  const detail: unknown =
    params.additionalProperty ?? params.unevaluatedProperty ?? params.allowedValues ?? params.allowedValue;
  const words = `${instancePath.slice(-ERROR_CHARS_MAX / 2) || "the value"} ${message}${detail === undefined ? "" : ` (${JSON.stringify(detail)})`}`;
  return (words.length > ERROR_CHARS_MAX ? `${words.slice(0, ERROR_CHARS_MAX)}…` : words).toWellFormed();
}

const compiled = new WeakMap<JsonSchema, Validator>();

function validatorOrFaults(schema: JsonSchema, allowance = patternAllowance()): Validator | SchemaFault[] {
  const known = compiled.get(schema);
  if (known) return known;
  try {
    const reading = new SchemaReading(schema, allowance);
    if (reading.faults.length > 0) return reading.faults;
    const validator = validatorOf(reading);
    if (validator("null") === TOO_DEEP) return [{ keys: [], message: "refers to itself without end" }];
    compiled.set(schema, validator);
    return validator;
  } catch (error) {
    const cause =
      error instanceof RangeError ? "it is nested, or its references are chained, too deeply" : messageOf(error);
    return [{ keys: [], message: `cannot be compiled: ${cause.slice(0, ERROR_CHARS_MAX)}` }];
  }
}

/** What keeps a schema from compiling: it is malformed, has an unknown keyword or refers to anything outside itself. */
export function faultsOfSchema(schema: JsonSchema, allowance = patternAllowance()): SchemaFault[] {
  const result = validatorOrFaults(schema, allowance);
  return Array.isArray(result) ? result : [];
}

/** Throws `InvalidArgument` if the schema has faults. */
export function compileSchema(schema: JsonSchema): Validator {
  const result = validatorOrFaults(schema);
  if (!Array.isArray(result)) return result;
  const faults = result.slice(0, ERRORS_SHOWN).map(({ keys, message }) => `${at("", ...keys) || "it"} ${message}`);
  throw new InvalidArgument(`The JSON Schema is not valid: ${faults.join("; ")}`);
}

/** Why the JSON text does not fit the schema, if it does not. */
export const misfitOf = (schema: JsonSchema, json: string): string | undefined => compileSchema(schema)(json);
