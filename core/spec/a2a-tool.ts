import { z } from "zod";
import { toolName } from "./fields.js";

export const a2aTool = z.strictObject({ kind: z.literal("a2a"), name: toolName });
