import { LinkServiceDefinition } from "../gen/runnel/internal/v1/link.js";
import { LogServiceDefinition } from "../gen/runnel/internal/v1/log.js";
import { SchedulerServiceDefinition } from "../gen/runnel/internal/v1/scheduler.js";
import { RunnelServiceDefinition } from "../gen/runnel/v1/runnel.js";
import type { Logger } from "../platform/logger.js";
import { overLink } from "../platform/rpc/link-client.js";
import { linkTo, routesTo } from "../platform/rpc/link-server.js";
import { addReflection } from "../platform/rpc/reflection.js";
import type { Replicas } from "../platform/rpc/replicas.js";
import type { Guard, RpcServer } from "../platform/rpc/server.js";
import type { LogService, SchedulerService } from "../platform/rpc/services.js";
import { slotOf } from "../platform/storage/jetstream/subjects.js";
import type { Gateway } from "../services/gateway/service.js";

/** A Run's calls go to one replica, which then has its fold at hand. */
export const logAt = (replicas: Replicas): LogService =>
  replicas.service(LogServiceDefinition, {
    open: (client) => overLink(LogServiceDefinition, client),
    slotOf(request) {
      const { runId } = request as { runId?: string };
      return runId ? slotOf(runId) : undefined;
    },
  });

export function addLog(server: RpcServer, log: LogService, guard: Guard, logger: Logger): void {
  server.add(LinkServiceDefinition, linkTo(routesTo(LogServiceDefinition, log), server.calls, logger), guard);
}

/** The public API, and the way in for the executors of sessions that join with `clusterStore`. */
export function addGateway(
  server: RpcServer,
  gateway: Gateway,
  { log, scheduler, logger }: { log: LogService; scheduler: SchedulerService; logger: Logger },
): void {
  server.add(RunnelServiceDefinition, gateway.service);
  const routes = [
    ...routesTo(RunnelServiceDefinition, gateway.service),
    ...routesTo(LogServiceDefinition, log, gateway.guardExecutor),
  ];
  server.add(LinkServiceDefinition, linkTo(routes, server.calls, logger));
  server.add(SchedulerServiceDefinition, scheduler, gateway.guardExecutor);
  addReflection(server, [RunnelServiceDefinition.fullName, "grpc.health.v1.Health"]);
}
