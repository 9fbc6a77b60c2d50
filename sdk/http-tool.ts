import type { z } from "zod";
import type { HttpTool } from "../core/spec/http-tool.js";
import type { JsonSchema } from "../core/spec/types.js";
import { jsonSchemaOf } from "./draft.js";

export interface HttpToolOptions extends Omit<HttpTool, "kind" | "inputSchema"> {
  /** Its arguments, as a zod object or a JSON Schema. */
  input?: z.ZodType | JsonSchema;
}

/** The Spec's entry for an HTTP tool, for a builder's `tools`. It is checked when the Spec is built. */
export const httpTool = ({ input, ...fields }: HttpToolOptions): HttpTool => ({
  kind: "http",
  ...fields,
  ...(input && { inputSchema: jsonSchemaOf(input, "input") }),
});
