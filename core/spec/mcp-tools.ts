import { z } from "zod";
import { toolName } from "./fields.js";

export const mcpTools = z.strictObject({ kind: z.literal("mcp"), name: toolName, optional: z.boolean().optional() });
