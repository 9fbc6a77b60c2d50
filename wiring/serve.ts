import { timingSafeEqual } from "node:crypto";
import { ConfigError, Unauthenticated } from "../core/errors.js";
import { sha256 } from "../core/ids.js";
import { DEFAULT_LIMITS } from "../core/limits.js";
import { ProjectionsServiceDefinition } from "../gen/runnel/internal/v1/projections.js";
import { SchedulerServiceDefinition } from "../gen/runnel/internal/v1/scheduler.js";
import { Blobs } from "../platform/blobs/blobs.js";
import { openPostgres } from "../platform/database/postgres.js";
import type { Logger } from "../platform/logger.js";
import { Replicas } from "../platform/rpc/replicas.js";
import { RpcServer, type Guard } from "../platform/rpc/server.js";
import type { SharedStorage } from "../platform/storage/shared-storage.js";
import { startGateway } from "../services/gateway/service.js";
import { Log } from "../services/log/service.js";
import { Projections } from "../services/projections/service.js";
import { ElectedScheduler } from "../services/scheduler/elected.js";
import { a2aOptionsIn, prepareA2a } from "./a2a.js";
import { loadConfig } from "./config-file.js";
import { prepareExecutor } from "./executor.js";
import { exportOptionsIn, prepareElectedExports } from "./exports.js";
import type { Gauges } from "./metrics/gauges.js";
import { openMetrics } from "./metrics/open.js";
import { blobStoresIn, retentionIn } from "./keeping.js";
import { Lifetime, openBroker, openStorageAt, type Running } from "./process.js";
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

/** What every service is started from. What it adds to `lifetime` is closed in the reverse order. */
interface Parts {
  settings: Settings;
  logger: Logger;
  lifetime: Lifetime;
  server: RpcServer;
  guard: Guard;
  metrics: Gauges | undefined;
  drainMs: number;
  /** Readiness then depends on it. */
  openStorage(this: void): Promise<SharedStorage>;
  replicasOf(this: void, service: ServiceName, addresses: string, healthService?: string): Replicas;
}

const remoteLog = ({ replicasOf, settings }: Parts) => logAt(replicasOf("log", settings.RUNNEL_LOG_ADDRESS));

/** A standby is ready, so it is the service's own health that tells the active one. */
const remoteScheduler = ({ replicasOf, settings }: Parts) =>
  replicasOf("scheduler", settings.RUNNEL_SCHEDULER_ADDRESS, SchedulerServiceDefinition.fullName).service(
    SchedulerServiceDefinition,
  );

/** Callers are sent elsewhere, and then turned away, before what they would call is closed. */
function drainFirst({ lifetime, server, drainMs }: Parts): void {
  lifetime.add({ close: () => server.drain(drainMs).finally(() => server.close()) });
}

const STARTS: Record<ServiceName, (parts: Parts) => Promise<void>> = {
  async gateway(parts) {
    const { settings, logger, lifetime, server, replicasOf, openStorage, drainMs } = parts;
    const rootKey = required(settings, "RUNNEL_KEY", "gateway");
    const links = { log: remoteLog(parts), scheduler: remoteScheduler(parts), logger };
    const projections = replicasOf("projections", settings.RUNNEL_PROJECTIONS_ADDRESS).service(
      ProjectionsServiceDefinition,
    );
    const gateway = lifetime.add(
      await startGateway({
        ...links,
        projections,
        rootKey,
        retention: retentionIn(settings),
        maxQueuedRuns: settings.RUNNEL_MAX_QUEUED_RUNS,
        storage: await openStorage(),
        broker: await openBroker(settings, lifetime, logger),
      }),
    );
    parts.metrics?.gateway(gateway);
    addGateway(server, gateway, links);
    // A tool server's stream stays for as long as its calls may.
    const streamsMs = drainMs + DEFAULT_LIMITS.finishGraceSeconds * 1000;
    const drain = () => Promise.all([server.drain(drainMs, streamsMs), gateway.drain(drainMs)]);
    lifetime.add({ close: () => drain().finally(() => server.close()) });
    lifetime.add(await prepareA2a(a2aOptionsIn(settings))(gateway.service, links));
  },

  async log(parts) {
    const { settings, logger, server, guard, openStorage } = parts;
    const stores = blobStoresIn(settings);
    const storage = await openStorage();
    const log = new Log(storage, await new Blobs(storage, stores, logger).check());
    parts.metrics?.log(log);
    addLog(server, log, guard, logger);
    drainFirst(parts);
  },

  async scheduler(parts) {
    const { settings, logger, lifetime, server, guard, openStorage } = parts;
    const scheduler = new ElectedScheduler({
      storage: await openStorage(),
      log: remoteLog(parts),
      logger,
      leaseMs: Math.round(settings.RUNNEL_LEASE_SECONDS * 1000),
      onChange: () => server.health.update(),
    });
    // Its calls are answered at once, and its streams must move now: handing over is all its drain.
    lifetime.add({ close: () => (server.health.stop(), scheduler.close()) });
    lifetime.dependOn(scheduler.failed);
    parts.metrics?.scheduler(() => scheduler.active);
    await scheduler.start();
    server.add(SchedulerServiceDefinition, scheduler.service, guard);
    server.health.add(SchedulerServiceDefinition.fullName, () => scheduler.active !== undefined);
  },

  async executor(parts) {
    const { settings, logger, lifetime, server, drainMs } = parts;
    const { models, options } = await loadConfig(settings.RUNNEL_CONFIG);
    if (settings.RUNNEL_CONFIG === undefined && models.length === 0)
      throw new ConfigError(
        "The executor service needs RUNNEL_CONFIG to be set, or else OPENAI_API_KEY or ANTHROPIC_API_KEY.",
      );
    const links = { log: remoteLog(parts), scheduler: remoteScheduler(parts), logger };
    const executor = prepareExecutor(models, options)(links);
    parts.metrics?.executor(executor);
    server.health.need(() => executor.isLeased);
    lifetime.add({ close: () => (server.health.stop(), executor.close(drainMs)) });
  },

  async projections(parts) {
    const { settings, logger, lifetime, server, guard, openStorage } = parts;
    const url = required(settings, "DATABASE_URL", "projections");
    const openDatabase = () => Promise.resolve(openPostgres(url, logger, serverLinksIn(settings)));
    const startExports = prepareElectedExports(exportOptionsIn(settings));
    const storage = await openStorage();
    lifetime.add(await startExports(storage, logger, blobStoresIn(settings)));
    const projections = lifetime.add(new Projections({ storage, logger, openDatabase }));
    parts.metrics?.projections(projections);
    projections.start();
    server.add(ProjectionsServiceDefinition, projections, guard);
    drainFirst(parts);
  },
};

/** Runs one service in this process, joined to the others over gRPC. */
export function serve(name: ServiceName, settings: Settings, logger: Logger): Promise<Running> {
  return Lifetime.of(async (lifetime) => {
    const key = required(settings, "RUNNEL_INTERNAL_KEY", name);
    const server = lifetime.add(new RpcServer(logger, identityIn(settings)));
    const address = await server.listen(settings.RUNNEL_HOST, settings.RUNNEL_PORT ?? PORTS[name]);
    await STARTS[name]({
      settings,
      logger,
      lifetime,
      server,
      guard: internalGuard(key),
      metrics: await openMetrics(settings, lifetime, server, logger),
      drainMs: settings.RUNNEL_DRAIN_SECONDS * 1000,
      async openStorage() {
        const storage = lifetime.add(await openStorageAt(required(settings, "NATS_URL", name), settings, logger, name));
        server.health.need(() => storage.isReachable);
        return storage;
      },
      replicasOf: (service, addresses, healthService) =>
        lifetime.add(
          new Replicas(`the ${service} service`, addresses, { key, tls: clientTlsIn(settings), healthService }),
        ),
    });
    server.serve();
    return address;
  });
}
