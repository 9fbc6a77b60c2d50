import { misfitOf } from "./json-schema.js";
import { LOAD_SKILL } from "./spec/check-skills.js";
import type { Agent, JsonSchema } from "./spec/types.js";

/** `notes` tell of tools that are missing. */
export function systemPromptOf({ instructions = "", skills, outputSchema }: Agent, notes: readonly string[]): string {
  // Asking in the prompt works with every provider, and alongside tools.
  const demand =
    outputSchema &&
    `Your final reply must be one JSON value and nothing else. It must fit this JSON Schema:\n${JSON.stringify(outputSchema)}`;
  const index =
    skills &&
    `You have these skills. When one fits the task, read it with ${LOAD_SKILL} before you act. A skill links to another as skill:NAME.\n${skills.map(({ name, description }) => `- ${name}: ${description}`).join("\n")}`;
  return [instructions, index, demand, ...notes].filter(Boolean).join("\n\n");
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
