import type { Scope } from "../../gen/runnel/v1/record.js";
import type { Permission } from "../../gen/runnel/v1/runnel.js";
import type { Target } from "../../platform/read-log.js";
import type { CallContext } from "../../platform/rpc/service.js";
import type { LogService, ProjectionsService, SchedulerService } from "../../platform/rpc/services.js";
import type { Access, Grant } from "./access.js";
import type { Backlog } from "./backlog.js";
import type { Feeds } from "./feeds.js";
import type { Keys } from "./keys.js";
import { runIdOf } from "./requests.js";

/** What the gateway's calls are built from. */
export interface Parts {
  log: LogService;
  scheduler: SchedulerService;
  projections: ProjectionsService;
  access: Access;
  keys: Keys;
  feeds: Feeds;
  backlog: Backlog;
  /** The deployment's own, for Run ids and tokens. */
  secret: Uint8Array;
}

/** The first step of every call on one Run. The log service checks the target's reach against the Run itself. */
export async function authorizeRun(
  { access }: Parts,
  context: CallContext | undefined,
  permission: Permission,
  request: { scope: Scope | undefined; runId: string },
): Promise<Grant & { target: Target }> {
  const grant = await access.authorize(context?.key, permission, request.scope);
  return { target: { runId: runIdOf(request.runId), reach: grant.reach }, ...grant };
}
