import { stringifyJson } from "../../../core/json.js";
import type { ModelTool } from "../../../core/model.js";
import { fieldsIn, jsonIn, listIn, textIn, type Fields } from "./wire.js";

/** Anthropic and OpenAI refuse a tool's schema that has one of these at its top. */
const COMBINERS = ["oneOf", "anyOf", "allOf"];

/** A tool as one plain object. Calls are still checked against the real schema, so the description states what is cut. */
export function flatToolOf({ name, description, inputSchemaJson }: ModelTool) {
  const schema = fieldsIn(jsonIn(inputSchemaJson));
  const cut = Object.entries(schema).filter(([key]) => COMBINERS.includes(key));
  const kept = Object.fromEntries(Object.entries(schema).filter(([key]) => !COMBINERS.includes(key)));
  if (cut.length === 0)
    return { name, description, schema: { ...kept, type: "object", properties: kept.properties ?? {} } };

  const forms = new Map<string, Map<string, unknown>>();
  const parts = new Set([schema]);
  for (const part of parts) {
    for (const [key, form] of Object.entries(fieldsIn(part.properties))) {
      forms.set(key, (forms.get(key) ?? new Map<string, unknown>()).set(stringifyJson(form), form));
    }
    for (const branch of COMBINERS.flatMap((key) => listIn(part[key]))) parts.add(fieldsIn(branch));
    parts.add(targetOf(textIn(part.$ref), schema));
  }
  const properties = [...forms].map(
    ([key, all]) => [key, all.size > 1 ? { anyOf: [...all.values()] } : [...all.values()][0]] as const,
  );
  return {
    name,
    description: `${description}\n\nThe arguments must also fit: ${stringifyJson(Object.fromEntries(cut))}`.trim(),
    schema: { ...kept, type: "object", properties: Object.fromEntries(properties) },
  };
}

const targetOf = (ref: string, root: Fields): Fields =>
  ref
    .split("/")
    .slice(1)
    .reduce((within, key) => fieldsIn(within[key]), root);
