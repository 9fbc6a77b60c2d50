import { z } from "zod";
import { mcpAddress, mcpName, type McpAddress } from "../../../core/spec/mcp-tools.js";

interface Timing {
  /** How long a call may go without an answer or a sign of progress: 60 unless set. */
  timeoutSeconds?: number;
  /** How long an unused connection is kept: 300 unless set. */
  idleSeconds?: number;
}

export interface McpProgram {
  command: string;
  args?: readonly string[];
  cwd?: string;
  /** Besides PATH, HOME and a few more, the program gets only these. `{ env }` passes on one of the executor's own. */
  env?: Record<string, string | { env: string }>;
}

/** One of the operator's MCP servers: a program that speaks over stdio, or a URL. */
export type McpServerOptions = (McpProgram | McpAddress) & Timing;

const seconds = z.number().min(0.01).max(86_400).optional();
const timing = { timeoutSeconds: seconds, idleSeconds: seconds };

const variable = z.strictObject({
  env: z.string().refine((name) => process.env[name], "must name an environment variable that is set"),
});

const program = z.strictObject({
  command: z.string("give either `command` or `url`").min(1),
  args: z.array(z.string()).optional(),
  cwd: z.string().min(1).optional(),
  env: z.record(z.string(), z.union([z.string(), variable], "must be text, or { env: NAME }")).optional(),
  ...timing,
});
const remote = mcpAddress.extend(timing);

/** Chosen by hand, as a union would report what is wrong with the kind that was not meant too. */
const server = z.unknown().transform((given, context): McpServerOptions => {
  const { data, error } = ("url" in Object(given) ? remote : program).safeParse(given);
  for (const { path, message } of error?.issues ?? []) context.addIssue({ code: "custom", path, message });
  return data ?? z.NEVER;
});

export const mcpSchema = z
  .record(mcpName, server, { error: (issue) => (issue.code === "invalid_key" ? issue.issues[0]?.message : undefined) })
  .default({});
