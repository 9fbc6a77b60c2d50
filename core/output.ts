import { misfitOf } from "./json-schema.js";
import type { Agent, JsonSchema } from "./spec/types.js";

/** Asking in the prompt works with every provider, and alongside tools. */
export function systemPromptOf({ instructions = "", outputSchema }: Agent): string {
  if (!outputSchema) return instructions;
  const demand = `Your final reply must be one JSON value and nothing else. It must fit this JSON Schema:\n${JSON.stringify(outputSchema)}`;
  return instructions ? `${instructions}\n\n${demand}` : demand;
}

export const repairRequestOf = (problem: string): string =>
  `Your reply does not fit the required JSON Schema: ${problem}. Reply again, with only the corrected JSON.`;

const FENCE = "```";

/** Models often put JSON in a code fence, whatever they are told. */
function unfenced(text: string): string {
  if (!text.startsWith(FENCE) || !text.endsWith(FENCE)) return text;
  return text.slice(FENCE.length, -FENCE.length).replace(/^json/i, "").trim();
}

/** The JSON stays the model's own text, so that no number in it is rounded. */
export function checkOutput(schema: JsonSchema, reply: string): { json: string; problem: string | undefined } {
  const json = unfenced(reply.trim());
  return { json, problem: misfitOf(schema, json) };
}
