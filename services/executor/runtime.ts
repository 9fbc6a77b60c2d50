import type { Price } from "../../core/cost.js";
import type { ModelClient } from "../../core/model.js";
import type { ModelLimits, Offer } from "../../gen/runnel/internal/v1/scheduler.js";
import type { Egress } from "../../platform/egress/egress.js";
import type { Logger } from "../../platform/logger.js";
import type { LogService } from "../../platform/rpc/services.js";
import type { Secrets } from "../../platform/secrets/secrets.js";
import type { McpServers } from "./mcp/servers.js";
import type { MemoryStore } from "./memory.js";
import type { Pacer } from "./pacer.js";
import type { Policy } from "./policy.js";
import type { ToolRegistry } from "./tools/registry.js";
import type { Tool } from "./tools/tool.js";

/** What an executor works with. */
export interface Runtime {
  log: LogService;
  logger: Logger;
  models: readonly ModelClient[];
  registry: ToolRegistry;
  /** What the executor serves itself, where no code tool has the name. */
  ownTools: ReadonlyMap<string, Tool>;
  /** Those that it cannot, each with the reason. */
  withheldTools: Offer["withheldTools"];
  tenantTools: Offer["tenantTools"];
  prices: ReadonlyMap<string, Price>;
  modelLimits: Record<string, ModelLimits>;
  contextTokens: Record<string, number>;
  memory: MemoryStore | undefined;
  policy: Policy | undefined;
  approvalSelectors: readonly string[];
  pacer: Pacer;
  http: Egress;
  /** Read it through a `Keyring`, which checks the host. */
  secrets: Secrets;
  mcp: McpServers;
}

/** A client that names the model comes first. Of those that take any, one that prefers other names comes last. */
export function modelFor({ models }: Runtime, name: string): ModelClient | undefined {
  const named = models.find((client) => client.models?.includes(name));
  if (named) return named;
  const open = models.filter((client) => !client.models);
  return open.find((client) => client.prefers?.(name)) ?? open.find((client) => !client.prefers) ?? open[0];
}
