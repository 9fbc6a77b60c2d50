import { Ajv2020, type ValidateFunction } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import { RE2JS } from "re2js";
import type { JsonSchema } from "./spec/types.js";

/** A tenant writes the pattern and a model the text, so matching must take linear time. */
const regExp = Object.assign(
  (pattern: string) => {
    const compiled = RE2JS.compile(RE2JS.translateRegExp(pattern));
    return { test: (text: string) => compiled.matcher(text).find(), toString: () => pattern };
  },
  { code: "re2js" },
);

const compiled = new WeakMap<JsonSchema, ValidateFunction>();

/** Throws if the schema is malformed, has an unknown keyword or refers to anything outside itself. */
export function compileSchema(schema: JsonSchema): ValidateFunction {
  let validate = compiled.get(schema);
  if (!validate) {
    // One instance each, so that no schema can reach another tenant's by its $id.
    const ajv = new Ajv2020({ meta: false, validateSchema: false, ownProperties: true, strictTypes: false, strictTuples: false, logger: false, code: { regExp } });
    formats.default(ajv);
    validate = ajv.compile({ ...schema, $schema: undefined, $async: undefined });
    compiled.set(schema, validate);
  }
  return validate;
}

/** Why the JSON text does not fit the schema, if it does not. */
export function misfitOf(schema: JsonSchema, json: string): string | undefined {
  const validate = compileSchema(schema);
  try {
    if (validate(JSON.parse(json))) return undefined;
  } catch (error) {
    return error instanceof SyntaxError ? `it is not valid JSON (${error.message})` : "it is nested too deeply";
  }
  return (validate.errors ?? [])
    .slice(0, 10)
    .map(({ instancePath, message, params }) => {
      const detail: unknown = params.additionalProperty ?? params.allowedValues;
      return `${instancePath || "the value"} ${message}${detail === undefined ? "" : ` (${JSON.stringify(detail)})`}`;
    })
    .join("; ");
}
