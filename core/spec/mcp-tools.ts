import { z } from "zod";
import { sha256 } from "../ids.js";
import { listOf, name, number } from "./fields.js";
import { headersSchema, secretName } from "./headers.js";
import { remoteFields } from "./http-tool.js";

/** What every provider takes. */
const NAME_LENGTH_MAX = 64;
const HASH_LENGTH = 8;

const NAME_RULE = "must be a letter followed by up to 31 letters, digits, _ or -, with no __ and no _ at its end";

/** So the first `__` of a tool's name is where its server's ends. */
export const mcpName = z
  .string()
  .max(32, NAME_RULE)
  .regex(/^[A-Za-z](?:_?[A-Za-z0-9-])*$/, NAME_RULE);

const oauth = z
  .strictObject({
    redirectUrl: remoteFields.url.optional().describe("Your page that calls `signIn`. With it, each person signs in."),
    clientId: name.optional().describe("Without it, a client is registered with the authorization server."),
    clientSecret: z.strictObject({ secret: secretName }, 'must name a secret, as in { secret: "name" }').optional(),
    scope: z.string().min(1).max(4096).optional(),
  })
  .refine(
    ({ redirectUrl, clientId, clientSecret }) => (clientSecret ? clientId : redirectUrl),
    "needs a redirectUrl, for people to sign in, or a clientId with a clientSecret",
  );

/** A server that is reached over HTTP. */
export const mcpAddress = z.strictObject({
  url: remoteFields.url,
  headers: headersSchema.optional(),
  oauth: oauth.optional(),
});

export const mcpTools = z
  .strictObject({
    kind: z.literal("mcp"),
    name: mcpName.describe("One of the operator's servers or, with a `url`, any name."),
    ...mcpAddress.partial().shape,
    timeoutSeconds: number(0.01, 3600).optional(),
    tools: listOf(name).min(1).optional().describe("Which tools are granted, by the server's names; all unless set."),
    optional: z.boolean().optional().describe("Whether a Run goes on without the server when it is down."),
  })
  .superRefine((entry, context) => {
    for (const key of entry.url ? [] : (["headers", "oauth", "timeoutSeconds"] as const)) {
      const message = "needs a url: the operator sets this for the operator's own servers";
      if (entry[key] !== undefined) context.addIssue({ code: "custom", path: [key], message });
    }
  });

export type McpTools = z.output<typeof mcpTools>;
export type McpAddress = z.output<typeof mcpAddress>;
export type McpOAuth = z.output<typeof oauth>;

/** It depends on no other tool, so a name keeps its meaning, and its approval rules, as a server's list changes. */
export function mcpToolName(server: string, tool: string): string {
  const plain = `${server}__${tool}`;
  if (plain.length <= NAME_LENGTH_MAX && /^[\w-]+$/.test(tool)) return plain;
  const safe = plain.replace(/[^\w-]/g, "_").slice(0, NAME_LENGTH_MAX - HASH_LENGTH - 1);
  return `${safe}_${sha256(tool).slice(0, HASH_LENGTH)}`;
}

export const mayBeToolOf = ({ name: server, tools }: McpTools, called: string): boolean =>
  tools ? tools.some((tool) => mcpToolName(server, tool) === called) : called.startsWith(`${server}__`);
