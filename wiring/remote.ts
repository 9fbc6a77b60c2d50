import { LinkServiceDefinition } from "../gen/runnel/internal/v1/link.js";
import { LogServiceDefinition } from "../gen/runnel/internal/v1/log.js";
import { SchedulerServiceDefinition } from "../gen/runnel/internal/v1/scheduler.js";
import { RunnelServiceDefinition } from "../gen/runnel/v1/runnel.js";
import type { Logger } from "../platform/logger.js";
import type { RpcClient } from "../platform/rpc/client.js";
import { linkTo, overLink } from "../platform/rpc/link.js";
import { addReflection } from "../platform/rpc/reflection.js";
import type { Guard, RpcServer } from "../platform/rpc/server.js";
import type { LogService, SchedulerService } from "../platform/rpc/services.js";
import type { Gateway } from "../services/gateway/service.js";

export const logAt = (client: RpcClient): LogService =>
  overLink(LogServiceDefinition, client.service(LinkServiceDefinition));

export function addLog(server: RpcServer, log: LogService, guard: Guard, logger: Logger): void {
  server.add(LinkServiceDefinition, linkTo(LogServiceDefinition, log, logger), guard);
}

/** The public API, and the way in for the executors of sessions that join with `clusterStore`. */
export function addGateway(
  server: RpcServer,
  gateway: Gateway,
  { log, scheduler, logger }: { log: LogService; scheduler: SchedulerService; logger: Logger },
): void {
  server.add(RunnelServiceDefinition, gateway.service);
  addLog(server, log, gateway.guardExecutor, logger);
  server.add(SchedulerServiceDefinition, scheduler, gateway.guardExecutor);
  addReflection(server, [RunnelServiceDefinition.fullName, "grpc.health.v1.Health"]);
}
