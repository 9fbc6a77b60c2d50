import { z } from "zod";
import { a2aTool } from "./a2a-tool.js";
import { parseBounded } from "./bounded.js";
import { httpTool } from "./http-tool.js";
import { isFields } from "./loose.js";
import { mayBeToolOf, mcpTools } from "./mcp-tools.js";

/** Tools that a Spec defines or points to, rather than names. */
export const OUTSIDE_TOOLS = [httpTool, mcpTools, a2aTool] as const;

export const outsideTool = z.discriminatedUnion("kind", OUTSIDE_TOOLS, {
  error: ({ input }) => (isFields(input) ? 'must be "http", "mcp" or "a2a"' : undefined),
});

export type OutsideToolSpec = z.input<typeof outsideTool>;
export type OutsideTool = z.output<typeof outsideTool>;

/** The entry, if it is a well-formed outside tool. */
export const outsideToolIn = (entry: unknown): OutsideTool | undefined =>
  isFields(entry) && entry.kind !== "workflow" ? parseBounded<OutsideTool>(outsideTool, entry).data : undefined;

/** Whether a tool of this name would be one that the entry stands for. */
export const isNameFrom = (entry: OutsideTool, name: string): boolean =>
  entry.kind === "mcp" ? mayBeToolOf(entry, name) : name === entry.name;
