import { readFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { z } from "zod";
import { check, messageOf } from "../core/check.js";
import { parseDocument } from "../core/document.js";
import { ConfigError } from "../core/errors.js";
import type { ModelClient } from "../core/model.js";
import { withPathsFrom } from "../platform/secrets/sources.js";
import { authoritiesOf, clientTlsSchema } from "../platform/tls/client.js";
import { grpcPolicy } from "../services/executor/grpc-policy.js";
import type { McpServerOptions } from "../services/executor/mcp/options.js";
import type { RuntimeOptions } from "./executor.js";
import { providerOf, providersInEnvironment, providerType } from "./providers.js";

/** Secrets are named, never written in the file. */
const secret = z.string().transform((name, context) => {
  const value = process.env[name]?.trim();
  if (!value) context.addIssue({ code: "custom", message: "must name an environment variable that is set" });
  return value;
});

/** What the clients and `prepareExecutor` check is left to them. */
const fileSchema = z.strictObject({
  providers: z
    .array(
      z.looseObject({
        type: providerType,
        apiKeyEnv: secret.optional(),
        apiKey: z.never("must not be in the file: name an environment variable in apiKeyEnv").optional(),
      }),
    )
    .default([]),
  module: z.string().optional(),
  policy: z.strictObject({ address: z.string(), keyEnv: secret.optional(), tls: clientTlsSchema }).optional(),
  prices: z.custom<RuntimeOptions["prices"]>().optional(),
  modelLimits: z.custom<RuntimeOptions["modelLimits"]>().optional(),
  contextTokens: z.custom<RuntimeOptions["contextTokens"]>().optional(),
  tenantTools: z.custom<RuntimeOptions["tenantTools"]>().optional(),
  memory: z.literal(false, "must be false, or left out; a store of your own comes from the module").optional(),
  approvalSelectors: z.custom<string[]>().optional(),
  concurrency: z.custom<number>().optional(),
  mcp: z.record(z.string(), z.looseObject({ cwd: z.string().optional() })).default({}),
  http: z.custom<RuntimeOptions["http"]>().optional(),
  sandbox: z.custom<RuntimeOptions["sandbox"]>().optional(),
  secrets: z.array(z.unknown()).default([]),
});

const moduleSchema = z
  .object({
    tools: z.custom<RuntimeOptions["tools"]>().optional(),
    models: z.array(z.custom<ModelClient>()).optional(),
    policy: z.custom<RuntimeOptions["policy"]>().optional(),
    secrets: z.custom<RuntimeOptions["secrets"]>().optional(),
    memory: z.custom<RuntimeOptions["memory"]>().optional(),
  })
  .refine(
    (exported) => Object.values(exported).some((value) => value !== undefined),
    "it exports none of `tools`, `models`, `policy`, `secrets` and `memory`",
  );

/** A program starts beside the config file, so that its paths mean what the file's others do. */
function withFoldersFrom(folder: string, servers: Record<string, { cwd?: string }>): RuntimeOptions["mcp"] {
  const placed = (server: { cwd?: string }) =>
    "command" in server ? { ...server, cwd: resolve(folder, server.cwd ?? ".") } : server;
  return Object.fromEntries(
    Object.entries(servers).map(([name, server]) => [name, placed(server) as McpServerOptions]),
  );
}

export interface Config {
  models: ModelClient[];
  options: RuntimeOptions;
}

/** Reads an executor's JSON or YAML config, and the module of code that it names. Without models there, the environment's serve. */
export async function loadConfig(path: string | undefined): Promise<Config> {
  if (path === undefined) return { models: providersInEnvironment(), options: {} };
  try {
    const { providers, module, policy, secrets, ...options } = check(
      fileSchema,
      parseDocument(await readFile(path, "utf8")) ?? {},
    );
    const code = module
      ? check(moduleSchema, { ...(await import(pathToFileURL(resolve(dirname(path), module)).href)) }, module)
      : {};
    if (policy && code.policy) throw new Error("there is a policy both here and in the module.");
    if (typeof policy?.tls === "object") {
      if ("caFile" in policy.tls) policy.tls.caFile = resolve(dirname(path), policy.tls.caFile);
      authoritiesOf(policy.tls);
    }
    const clients = providers.map(({ type, apiKeyEnv: apiKey, ...rest }) => providerOf(type, { ...rest, apiKey }));
    const models = [...(code.models ?? []), ...clients];
    return {
      models: models.length > 0 ? models : providersInEnvironment(),
      options: {
        ...options,
        mcp: withFoldersFrom(dirname(path), options.mcp),
        tools: code.tools,
        memory: options.memory ?? code.memory,
        secrets: [secrets.map((source) => withPathsFrom(dirname(path), source)), code.secrets ?? []].flat(),
        policy: policy ? grpcPolicy(policy.address, { key: policy.keyEnv, tls: policy.tls }) : code.policy,
      },
    };
  } catch (cause) {
    throw new ConfigError(`${path}: ${messageOf(cause)}`, {}, { cause });
  }
}
