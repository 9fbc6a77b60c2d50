import { z } from "zod";
import { MIB } from "../limits.js";
import { splitText } from "../workflow/path.js";
import type { Effect } from "./approval.js";
import { bounded } from "./bounded.js";
import { conductFields } from "./conduct.js";
import { integer, number, prose, toolName } from "./fields.js";
import { headerName, headersSchema } from "./headers.js";
import { fieldsOf, isFields } from "./loose.js";

export const HTTP_TIMEOUT_SECONDS = 30;
export const RESPONSE_BYTES = 8 * MIB;
/** A file grows by a third as base64, and must still be a result. */
const RESPONSE_BYTES_MAX = 23 * MIB;

const URL_RULE = "must be an http or https URL with no login or #, and with no {{argument}} before its path";

/** What every tool that a Spec reaches over HTTP has. */
export const remoteFields = {
  name: toolName,
  description: prose.describe("What the model is told of it."),
  url: z
    .string()
    .regex(/^https?:\/\/[^/?#\\@{}\s]+(?:[/?][^#\\\r\n\t]*)?$/, { error: URL_RULE, abort: true })
    .refine((url) => URL.canParse(url), URL_RULE),
  headers: headersSchema.optional(),
  ...conductFields,
  maxResponseBytes: integer(1, RESPONSE_BYTES_MAX).optional(),
};

export const httpTool = z.strictObject({
  kind: z.literal("http"),
  ...remoteFields,
  method: z.enum(["GET", "POST", "PUT", "PATCH", "DELETE"], "must be GET, POST, PUT, PATCH or DELETE").optional(),
  inputSchema: z.record(z.string(), z.unknown()).optional().describe("The JSON Schema of its arguments."),
  query: bounded(z.record(z.string(), z.unknown())).optional(),
  body: z.unknown().optional().describe("JSON in which {{name}} stands for an argument."),
  bodyType: z.enum(["json", "form", "text"], "must be json, form or text").optional(),
  idempotencyHeader: z.union([headerName, z.literal(false)], "must be a header's name, or false").optional(),
  timeoutSeconds: number(0.001, 3600).optional(),
});

export type HttpTool = z.output<typeof httpTool>;

/** Unset where the method does not tell: a POST can be a search or a refund. */
export const effectOfHttp = ({ effect, method = "GET" }: HttpTool): Effect | undefined =>
  effect ?? (method === "GET" ? "read" : method === "DELETE" ? "destructive" : undefined);

export const hasBody = ({ method = "GET", body, bodyType }: HttpTool): boolean =>
  method !== "GET" && (method !== "DELETE" || body !== undefined || bodyType !== undefined);

export const argumentsOf = ({ inputSchema }: HttpTool): string[] => Object.keys(fieldsOf(inputSchema?.properties));

/** Each `{{name}}` of a tool, with the keys that lead to it. */
export function* placesOf({ url, query, headers = {}, body }: HttpTool): Generator<[string, PropertyKey[]]> {
  function* within(value: unknown, keys: PropertyKey[]): Generator<[string, PropertyKey[]]> {
    if (typeof value === "string") {
      for (const [index, name] of splitText(value).entries()) if (index % 2 === 1) yield [name, keys];
    } else if (Array.isArray(value) || isFields(value)) {
      for (const [key, item] of Array.isArray(value) ? value.entries() : Object.entries(value))
        yield* within(item, [...keys, key]);
    }
  }
  const texts = Object.entries(headers).filter(([, value]) => typeof value === "string");
  yield* within({ url, query, headers: Object.fromEntries(texts), body }, []);
}

/** These make up the body or, where there is none, go in the query. */
export function unplacedArgumentsOf(tool: HttpTool): string[] {
  const placed = new Set(Array.from(placesOf(tool), ([name]) => name));
  return argumentsOf(tool).filter((name) => !placed.has(name));
}
