import type { Tool as Listed } from "@modelcontextprotocol/client";
import { LimitExceeded } from "../../../core/errors.js";
import { digestOf } from "../../../core/ids.js";
import type { Json } from "../../../core/json.js";
import { MIB } from "../../../core/limits.js";
import type { Effect } from "../../../core/spec/approval.js";
import { mcpToolName } from "../../../core/spec/mcp-tools.js";
import type { Redact } from "../../../platform/secrets/redact.js";
import { redactJson } from "../../../platform/secrets/redact-content.js";

const TOOLS_MAX = 1000;
const DEFINITIONS_LENGTH_MAX = 4 * MIB;

/** One of a server's tools, as a Run is shown it. */
export interface Definition {
  name: string;
  description: string;
  inputSchemaJson: string;
  effect: Effect;
  /** For the client, which would compile an `outputSchema` with patterns that can run for ever. */
  listed: Pick<Listed, "name" | "inputSchema">;
  digest: string;
}

/** The protocol's defaults: a tool that says nothing of itself is destructive. */
const effectOf = ({ annotations }: Listed): Effect =>
  annotations?.readOnlyHint ? "read" : annotations?.destructiveHint === false ? "write" : "destructive";

/** Sorted by name, so that the prompt, and a provider's cache of it, does not depend on the server's order. */
export function definitionsOf(server: string, tools: Listed[], redact: Redact): Definition[] {
  const definitions = new Map<string, Definition>();
  let length = 0;
  for (const tool of tools) {
    const name = mcpToolName(server, redact(tool.name));
    const description = redact(tool.description?.trim() || tool.title?.trim() || tool.name);
    const inputSchemaJson = JSON.stringify(redactJson(tool.inputSchema as Json, redact));
    length += description.length + inputSchemaJson.length;
    if (tools.length > TOOLS_MAX || length > DEFINITIONS_LENGTH_MAX) {
      const message = `The server lists over ${TOOLS_MAX} tools, or over ${DEFINITIONS_LENGTH_MAX} characters of them.`;
      throw new LimitExceeded(message, { limit: "mcpTools" });
    }
    const effect = effectOf(tool);
    const digest = digestOf(tool.name, description, inputSchemaJson, effect);
    const listed = { name: tool.name, inputSchema: tool.inputSchema };
    // Of two with one name, the server may run either.
    if (definitions.get(name)?.effect !== "destructive" && !(definitions.has(name) && effect === "read"))
      definitions.set(name, { name, description, inputSchemaJson, effect, listed, digest });
  }
  return [...definitions.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}
