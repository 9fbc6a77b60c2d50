import { z } from "zod";
import { check } from "../core/check.js";
import { pricesSchema, type Prices } from "../core/cost.js";
import { ConfigError } from "../core/errors.js";
import type { ModelClient } from "../core/model.js";
import { contextTokens } from "../core/spec/fields.js";
import { RUN_CODE } from "../core/program.js";
import { selectorsSchema } from "../core/spec/schema.js";
import { Egress } from "../platform/egress/egress.js";
import { httpSchema, type HttpOptions } from "../platform/egress/options.js";
import type { Logger } from "../platform/logger.js";
import type { LogService, SchedulerService } from "../platform/rpc/services.js";
import { secretsSchema, type SecretsOption } from "../platform/secrets/sources.js";
import { logMemory, memoryToolsOf, type MemoryStore } from "../services/executor/memory.js";
import { mcpSchema, type McpServerOptions } from "../services/executor/mcp/options.js";
import { McpServers } from "../services/executor/mcp/servers.js";
import { Pacer } from "../services/executor/pacer.js";
import type { Policy } from "../services/executor/policy.js";
import { sandboxSchema, type SandboxOptions } from "../services/executor/sandbox/options.js";
import { Executor } from "../services/executor/service.js";
import { ToolRegistry } from "../services/executor/tools/registry.js";
import type { Tool } from "../services/executor/tools/tool.js";
import { runCodeOrWhyNot } from "./sandbox.js";

/** What an executor is given, by `session()` or by a config file. */
export interface RuntimeOptions {
  tools?: readonly Tool[];
  /** Tools can be added to it while the executor runs. `tools` are registered in it. */
  registry?: ToolRegistry;
  /** How many Runs are held at once: 256 unless set, as they mostly wait on I/O. */
  concurrency?: number;
  /** US dollars per million tokens, by model name. They come before the providers' list prices. */
  prices?: Prices;
  /** By model name, over the whole deployment. Give every executor the same. */
  modelLimits?: Record<string, { concurrency?: number; requestsPerMinute?: number }>;
  /** Each model's window, where its client does not know it. Compaction begins before it fills. */
  contextTokens?: Record<string, number>;
  /** Where `remember` keeps facts: beside the logs unless set. With `false` no Spec can have that tool. */
  memory?: MemoryStore | false;
  /** The tools that each tenant may use, with "*" for the other tenants. A name may end in `*`. All for all unless set. */
  tenantTools?: Record<string, readonly string[]>;
  policy?: Policy;
  /** The operator's MCP servers, by the names that Specs use. */
  mcp?: Record<string, McpServerOptions>;
  /** Calls that need approval in every Spec, besides destructive ones: `@write`, `@all` or tool names. */
  approvalSelectors?: readonly string[];
  /** How requests leave the process, and which private addresses a Spec's URLs may reach. */
  http?: HttpOptions;
  /** Where the secrets that Specs and tools name are kept. */
  secrets?: SecretsOption;
  /** Serves `run_code`, where programs can be isolated. `true` takes the default caps. */
  sandbox?: boolean | SandboxOptions;
}

const isFunction = (value: unknown): boolean => typeof value === "function";

function isPolicy(value: unknown): boolean {
  const { checkRun, checkCall } = Object(value) as Record<string, unknown>;
  const checks = [checkRun, checkCall].filter((method) => method !== undefined);
  return checks.length > 0 && checks.every(isFunction);
}

function isMemory(value: unknown): boolean {
  const { list, add, remove } = Object(value) as Record<string, unknown>;
  return value === false || [list, add, remove].every(isFunction);
}

const runtimeSchema = z.strictObject({
  tools: z.array(z.custom<Tool>()).default([]),
  registry: z.instanceof(ToolRegistry).optional(),
  concurrency: z.int().min(1).max(100_000).default(256),
  prices: pricesSchema.default({}),
  modelLimits: z
    .record(
      z.string(),
      z.strictObject({
        concurrency: z.int().min(1).max(1_000_000).default(0),
        requestsPerMinute: z.number().min(0.01).default(0),
      }),
    )
    .default({}),
  contextTokens: z.record(z.string(), contextTokens).default({}),
  memory: z.custom<MemoryStore | false>(isMemory, "must be false, or have `list`, `add` and `remove`").optional(),
  tenantTools: z
    .record(
      z.string(),
      z
        .array(z.string().regex(/^(?:[\w-]+\*?|\*)$/, "must be a tool's name, or the start of one and *"))
        .transform((patterns) => ({ patterns })),
    )
    .refine((table) => Object.keys(table).length > 0, 'must name a tenant, or "*"')
    .default({}),
  // A misspelt method would otherwise be a policy that allows everything.
  policy: z.custom<Policy>(isPolicy, "must be an object with a `checkRun` or `checkCall` function").optional(),
  approvalSelectors: selectorsSchema,
  http: httpSchema,
  secrets: secretsSchema,
  mcp: mcpSchema,
  sandbox: sandboxSchema,
});

const modelsSchema = z.array(
  z.custom<ModelClient>(
    (model) => isFunction((model as Partial<ModelClient> | null)?.call) && !isFunction(model),
    "must be a ModelClient",
  ),
);

export interface Links {
  log: LogService;
  scheduler: SchedulerService;
  logger: Logger;
}

/** Checks the options now, before anything is started, and gives what starts the executor. */
export function prepareExecutor(models: readonly ModelClient[], options: RuntimeOptions): (links: Links) => Executor {
  check(modelsSchema, models, "model", ConfigError);
  const checked = check(runtimeSchema, options, "options", ConfigError);
  const { tools, registry = new ToolRegistry(), concurrency, secrets, approvalSelectors = [] } = checked;
  registry.register(...tools);
  return ({ log, scheduler, logger }) => {
    const memory = checked.memory === false ? undefined : (checked.memory ?? logMemory(log));
    const ownTools = memory ? memoryToolsOf(memory) : [];
    const runCode = checked.sandbox && runCodeOrWhyNot(checked.sandbox);
    const withheldTools: Record<string, string> = {};
    if (typeof runCode === "string") {
      withheldTools[RUN_CODE] = runCode;
      logger.warn(`${RUN_CODE} is not served, as ${runCode}`);
    } else if (runCode) ownTools.push(runCode);
    const http = new Egress(checked.http);
    const runtime = {
      log,
      logger,
      models,
      registry,
      ownTools: new Map(ownTools.map((tool) => [tool.name, tool])),
      withheldTools,
      tenantTools: checked.tenantTools,
      prices: new Map(Object.entries(checked.prices)),
      modelLimits: checked.modelLimits,
      contextTokens: checked.contextTokens,
      memory,
      pacer: new Pacer(),
      policy: checked.policy,
      approvalSelectors,
      http,
      secrets,
      mcp: new McpServers(new Map(Object.entries(checked.mcp)), { http, secrets, log, logger }),
    };
    return new Executor({ runtime, scheduler, concurrency });
  };
}
