import { z } from "zod";
import { check, messageOf } from "../../../core/check.js";
import { InvalidArgument, LimitExceeded } from "../../../core/errors.js";
import { digestOf } from "../../../core/ids.js";
import { patternAllowance, type PatternAllowance } from "../../../core/json-schema-patterns.js";
import { faultsOfSchema } from "../../../core/json-schema.js";
import { MIB, OFFER_BYTES_MAX, OFFER_TOOLS_MAX, SERVER_CAPACITY, SERVER_CAPACITY_MAX } from "../../../core/limits.js";
import { canonical } from "../../../core/spec/canonical.js";
import { conductFields } from "../../../core/spec/conduct.js";
import { toolName } from "../../../core/spec/fields.js";
import { isFields } from "../../../core/spec/loose.js";
import { BUILTIN_TOOL_NAMES } from "../../../core/spec/names.js";
import { at } from "../../../core/spec/wording.js";
import type { ServedTool } from "../../../gen/runnel/internal/v1/relay.js";
import type { OfferedTool, ToolOffer } from "../../../gen/runnel/v1/runnel.js";

const NO_ARGUMENTS = '{"type":"object","properties":{}}';

function faultOf(json: string, allowance: PatternAllowance): string | undefined {
  let schema: unknown;
  try {
    schema = JSON.parse(json);
  } catch (error) {
    return `is not valid JSON: ${messageOf(error)}`;
  }
  if (!isFields(schema) || schema.type !== "object") return 'must have "type": "object", as providers take no other';
  const [fault] = faultsOfSchema(schema, allowance);
  return fault && `${at("", ...fault.keys)} ${fault.message}`.trim();
}

const toolSchema = z.object({
  name: toolName.refine(
    (name) => !BUILTIN_TOOL_NAMES.some((builtIn) => builtIn === name),
    "is that of a built-in tool",
  ),
  description: z.string().regex(/\S/, "is required, as the model chooses tools by it"),
  inputSchemaJson: z.string().transform((json) => json.trim() || NO_ARGUMENTS),
  ...conductFields,
});

const offerSchema = z.object({
  tools: z.array(z.unknown()).min(1, "must not be empty").max(OFFER_TOOLS_MAX, `must be at most ${OFFER_TOOLS_MAX}`),
  capacity: z.int().max(SERVER_CAPACITY_MAX, `must be at most ${SERVER_CAPACITY_MAX}`),
});

export const bytesOf = (tool: OfferedTool): number => Buffer.byteLength(tool.description + tool.inputSchemaJson);

/** Throws an error that names the tool and what is wrong with it. */
export function checkOffer(offer: ToolOffer, operators: boolean): { tools: ServedTool[]; capacity: number } {
  const capacity = check(offerSchema, offer, "The offer").capacity || SERVER_CAPACITY;
  const bytes = offer.tools.reduce((sum, tool) => sum + bytesOf(tool), 0);
  if (bytes > OFFER_BYTES_MAX) {
    const message = `The offer's descriptions and schemas are ${bytes} bytes, over the limit of ${OFFER_BYTES_MAX / MIB} MiB.`;
    throw new LimitExceeded(message, { limit: "offerBytes" });
  }
  const allowance = patternAllowance();
  const names = new Set<string>();
  const tools = offer.tools.map((given): ServedTool => {
    const what = `Tool ${JSON.stringify(given.name.slice(0, 70))}`;
    const tool = check(toolSchema, given, what);
    const { name, description, inputSchemaJson, effect, onCrash, interruptible } = tool;
    const fault = faultOf(inputSchemaJson, allowance);
    if (fault) throw new InvalidArgument(`${what}: inputSchemaJson: ${fault}.`);
    if (names.has(name)) throw new InvalidArgument(`${what} is offered twice.`);
    names.add(name);
    const conduct = [effect, onCrash, interruptible, operators].join();
    return { tool, operators, digest: digestOf(name, description, canonical(JSON.parse(inputSchemaJson)), conduct) };
  });
  return { tools, capacity };
}
