import { timingSafeEqual } from "node:crypto";
import { Unauthenticated } from "../core/errors.js";
import { sha256 } from "../core/ids.js";
import { ProjectionsServiceDefinition } from "../gen/runnel/internal/v1/projections.js";
import { SchedulerServiceDefinition } from "../gen/runnel/internal/v1/scheduler.js";
import { openPostgres } from "../platform/database/postgres.js";
import type { Logger } from "../platform/logger.js";
import { RpcClient } from "../platform/rpc/client.js";
import { RpcServer, type Guard } from "../platform/rpc/server.js";
import { startGateway } from "../services/gateway/service.js";
import { Log } from "../services/log/service.js";
import { Projections } from "../services/projections/service.js";
import { Scheduler } from "../services/scheduler/service.js";
import { loadConfig } from "./config-file.js";
import { prepareExecutor } from "./executor.js";
import { exportOptionsIn, prepareExports } from "./exports.js";
import { Lifetime, openStorageAt, type Running } from "./process.js";
import { addGateway, addLog, logAt } from "./remote.js";
import { PORTS, required, type ServiceName, type Settings } from "./settings.js";
import { clientTlsIn, identityIn, serverLinksIn } from "./tls.js";

function internalGuard(internalKey: string): Guard {
  const expected = Buffer.from(sha256(internalKey));
  return (key = "") => {
    if (!timingSafeEqual(Buffer.from(sha256(key)), expected)) {
      throw new Unauthenticated("This is an internal service, and the caller's RUNNEL_INTERNAL_KEY is not its own.");
    }
  };
}

/** Runs one service in this process, joined to the others over gRPC. */
export function serve(name: ServiceName, settings: Settings, logger: Logger): Promise<Running> {
  return Lifetime.of(async (lifetime) => {
    const internalKey = required(settings, "RUNNEL_INTERNAL_KEY", name);
    const guard = internalGuard(internalKey);
    const server = lifetime.add(new RpcServer(logger, identityIn(settings)));
    const address = await server.listen(settings.RUNNEL_HOST, settings.RUNNEL_PORT ?? PORTS[name]);

    const clientOf = (service: string, at: string) =>
      lifetime.add(new RpcClient(`the ${service} service`, at, internalKey, clientTlsIn(settings)));
    const openStorage = async () =>
      lifetime.add(await openStorageAt(required(settings, "NATS_URL", name), settings, logger));
    const remoteLog = () => logAt(clientOf("log", settings.RUNNEL_LOG_ADDRESS));
    const remoteScheduler = () =>
      clientOf("scheduler", settings.RUNNEL_SCHEDULER_ADDRESS).service(SchedulerServiceDefinition);

    switch (name) {
      case "gateway": {
        const rootKey = required(settings, "RUNNEL_KEY", name);
        const links = { log: remoteLog(), scheduler: remoteScheduler(), logger };
        const projections = clientOf("projections", settings.RUNNEL_PROJECTIONS_ADDRESS).service(
          ProjectionsServiceDefinition,
        );
        addGateway(
          server,
          lifetime.add(await startGateway({ ...links, projections, rootKey, storage: await openStorage() })),
          links,
        );
        break;
      }
      case "log":
        addLog(server, new Log(await openStorage()), guard, logger);
        break;
      case "scheduler": {
        const leaseMs = Math.round(settings.RUNNEL_LEASE_SECONDS * 1000);
        const scheduler = new Scheduler({
          storage: await openStorage(),
          log: remoteLog(),
          logger,
          leaseMs,
          alone: false,
        });
        await scheduler.start();
        lifetime.dependOn(lifetime.add(scheduler).ended);
        server.add(SchedulerServiceDefinition, scheduler, guard);
        break;
      }
      case "executor": {
        const { models, options } = await loadConfig(required(settings, "RUNNEL_CONFIG", name));
        const executor = prepareExecutor(models, options)({ log: remoteLog(), scheduler: remoteScheduler(), logger });
        lifetime.add({ close: () => executor.close(settings.RUNNEL_DRAIN_SECONDS * 1000) });
        server.serve();
        return address;
      }
      case "projections": {
        const url = required(settings, "DATABASE_URL", name);
        const openDatabase = () => Promise.resolve(openPostgres(url, logger, serverLinksIn(settings)));
        const startExports = prepareExports(exportOptionsIn(settings));
        const storage = await openStorage();
        lifetime.add(await startExports(storage, logger));
        const projections = lifetime.add(new Projections({ storage, logger, openDatabase }));
        projections.start();
        server.add(ProjectionsServiceDefinition, projections, guard);
      }
    }
    // Callers are turned away before what they would call is closed.
    lifetime.add(server).serve();
    return address;
  });
}
