import { z } from "zod";
import { toolName } from "./fields.js";

export const httpTool = z.strictObject({ kind: z.literal("http"), name: toolName });
