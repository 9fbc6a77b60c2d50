import { targetOf } from "../json-schema-keywords.js";
import { fieldsOf, isFields, itemsOf, type Fields } from "./loose.js";
import { NOTHING, NULL, unionOf, type Form, type LazyShape, type Shape } from "./shape.js";

const TYPES = ["null", "boolean", "number", "string", "array", "object"];
const STRUCTURE = ["properties", "patternProperties", "additionalProperties", "prefixItems", "items"];
/** With these, what a value may hold depends on the value. */
const CONDITIONAL = ["then", "else", "dependentSchemas"];
/** References and unions that are followed to find one Shape. */
const HOPS_MAX = 32;

/** What a JSON Schema allows. One that lists properties and says nothing of others counts as closed. */
export function shapeOfSchema(root: unknown): Shape {
  const known = new Map<Fields, Shape>();

  function shapeOf(schema: unknown, hops = 0): Shape {
    if (schema === false) return NOTHING;
    if (!isFields(schema) || hops > HOPS_MAX) return undefined;
    if (known.has(schema)) return known.get(schema);
    known.set(schema, undefined);
    const shape = unionOf([readShape(schema, hops), schema.nullable === true ? NULL : NOTHING]);
    known.set(schema, shape);
    return shape;
  }

  function readShape(schema: Fields, hops: number): Shape {
    // Each is a list of alternatives, and all must hold.
    const parts = [
      ...(typeof schema.$ref === "string" ? [[targetOf(root, schema.$ref)]] : []),
      ...[schema.anyOf, schema.oneOf].filter((part) => part !== undefined).map(itemsOf),
      ...itemsOf(schema.allOf).map((part) => [part]),
    ];
    if (parts.length === 0 && !CONDITIONAL.some((key) => key in schema))
      return formsOf(schema, (inner) => () => shapeOf(inner));
    const [only, second] = parts;
    if (only?.length && !second && ![...STRUCTURE, ...CONDITIONAL, "required"].some((key) => key in schema))
      return unionOf(only.map((part) => shapeOf(part, hops + 1)));
    return formsOf({ type: schema.type }, () => () => undefined);
  }

  return shapeOf(root);
}

function formsOf(schema: Fields, lazy: (schema: unknown) => LazyShape): Shape {
  const listed = "const" in schema ? [schema.const] : schema.enum;
  const among = Array.isArray(listed) ? new Set<unknown>(listed) : undefined;
  if (schema.type === undefined && !among && ![...STRUCTURE, "required"].some((key) => key in schema)) return undefined;
  const forms: Form[] = [];
  for (const type of new Set([schema.type ?? (among ? [...among].map(typeOf) : TYPES)].flat())) {
    if (type === "object") forms.push(objectForm(schema, lazy));
    else if (type === "array")
      forms.push({ type, first: itemsOf(schema.prefixItems).map(lazy), rest: lazy(schema.items) });
    else if (type === "null" || type === "boolean" || type === "number" || type === "integer" || type === "string")
      forms.push({ type, among });
    else return undefined;
  }
  return forms;
}

export const typeOf = (json: unknown): string => (json === null ? "null" : Array.isArray(json) ? "array" : typeof json);

function objectForm(schema: Fields, lazy: (schema: unknown) => LazyShape): Form {
  const others = schema.patternProperties ? true : (schema.additionalProperties ?? schema.unevaluatedProperties);
  const required = [...new Set(itemsOf(schema.required))].filter((key) => typeof key === "string");
  const fields = new Map(Object.entries(fieldsOf(schema.properties)).map(([key, inner]) => [key, lazy(inner)]));
  for (const key of required) if (!fields.has(key)) fields.set(key, lazy(others));
  return { type: "object", fields, required, rest: lazy(others ?? !isFields(schema.properties)) };
}
