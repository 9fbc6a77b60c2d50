import type { z } from "zod";
import type { mcpTools as entry } from "../core/spec/mcp-tools.js";

export type McpToolsOptions = Omit<z.input<typeof entry>, "kind" | "name">;

/** A Spec's entry for the tools of an MCP server: one of the operator's by its name, or the tenant's own at `url`. */
export const mcpTools = (name: string, options: McpToolsOptions = {}): z.input<typeof entry> => ({
  kind: "mcp",
  name,
  ...options,
});
