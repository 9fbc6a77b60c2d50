import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { ModelClient } from "../core/model.js";
import { Blobs } from "../platform/blobs/blobs.js";
import { openPostgres } from "../platform/database/postgres.js";
import type { Logger } from "../platform/logger.js";
import { RpcServer } from "../platform/rpc/server.js";
import { folderError } from "../platform/servers/folder-lock.js";
import { Broker } from "../platform/subscribers/broker.js";
import { newKeySecret } from "../services/gateway/keys.js";
import { a2aOptionsIn, prepareA2a } from "./a2a.js";
import { startBackend } from "./backend.js";
import { devFiles } from "./dev-files.js";
import { prepareExecutor, type RuntimeOptions } from "./executor.js";
import { exportOptionsIn, prepareExports } from "./exports.js";
import { blobStoresIn, retentionIn } from "./keeping.js";
import { openLocalDatabase, openLocalStorage } from "./local.js";
import { openMetrics } from "./metrics/open.js";
import { Lifetime, openBroker, openStorageAt, type Running } from "./process.js";
import { addGateway } from "./remote.js";
import { PORTS, type Settings } from "./settings.js";
import { identityIn, serverLinksIn } from "./tls.js";

export interface DevOptions {
  dataDir: string;
  settings: Settings;
  logger: Logger;
  models: readonly ModelClient[];
  options: RuntimeOptions;
}

async function keptKey(dataDir: string): Promise<string> {
  const file = devFiles(dataDir).key;
  const kept = (await readFile(file, "utf8").catch(() => "")).trim();
  if (kept) return kept;
  const key = newKeySecret();
  await writeFile(file, `${key}\n`, { mode: 0o600 });
  return key;
}

/** The folder holds a key and customer data, and often lies inside a repository. */
async function prepareFolder(dataDir: string, givenKey: string | undefined): Promise<string> {
  try {
    if (await mkdir(dataDir, { recursive: true, mode: 0o700 })) await writeFile(join(dataDir, ".gitignore"), "*\n");
    return givenKey ?? (await keptKey(dataDir));
  } catch (error) {
    throw folderError(dataDir, error);
  }
}

async function openNats(dataDir: string, settings: Settings, lifetime: Lifetime, logger: Logger) {
  if (settings.NATS_URL) {
    const storage = lifetime.add(await openStorageAt(settings.NATS_URL, settings, logger));
    return { storage, broker: await openBroker(settings, lifetime, logger) };
  }
  const { storage, server } = lifetime.add(await openLocalStorage(dataDir, logger, { keepPort: true }));
  return { storage, broker: lifetime.add(await Broker.open({ ...server, streams: storage.streams, logger })) };
}

/** Runs all five services in this process, behind one gRPC port. */
export async function dev({
  dataDir,
  settings,
  logger,
  models,
  options,
}: DevOptions): Promise<Running & { key: string }> {
  const startExecutor = prepareExecutor(models, options);
  const startA2a = prepareA2a(a2aOptionsIn(settings));
  const startExports = prepareExports(exportOptionsIn(settings), options.http);
  const [stores, retention] = [blobStoresIn(settings), retentionIn(settings)];
  const { NATS_URL, DATABASE_URL } = settings;
  let rootKey = "";
  const running = await Lifetime.of(async (lifetime) => {
    const server = lifetime.add(new RpcServer(logger, identityIn(settings)));
    const address = await server.listen(settings.RUNNEL_HOST, settings.RUNNEL_PORT ?? PORTS.gateway);
    const metrics = await openMetrics(settings, lifetime, server, logger);
    rootKey = await prepareFolder(dataDir, settings.RUNNEL_KEY);
    const { storage, broker } = await openNats(dataDir, settings, lifetime, logger);
    const blobs = await new Blobs(storage, stores, logger).check();
    lifetime.add(await startExports(storage, logger, stores));

    const openDatabase = async () =>
      DATABASE_URL ? openPostgres(DATABASE_URL, logger, serverLinksIn(settings)) : openLocalDatabase(dataDir);
    const leaseMs = Math.round(settings.RUNNEL_LEASE_SECONDS * 1000);
    const backend = lifetime.add(
      await startBackend({
        storage,
        broker,
        openDatabase,
        blobs,
        retention,
        rootKey,
        logger,
        leaseMs,
        alone: !NATS_URL,
        maxQueuedRuns: settings.RUNNEL_MAX_QUEUED_RUNS,
      }),
    );
    lifetime.dependOn(backend.scheduler.ended);
    backend.projections.start();
    lifetime.add(server);
    lifetime.add({ close: () => backend.gateway.drain(0) });

    const links = { log: backend.log, scheduler: backend.scheduler, logger };
    const executor = startExecutor(links);
    lifetime.add({ close: () => executor.close(settings.RUNNEL_DRAIN_SECONDS * 1000) });
    metrics?.all({ ...backend, executor });
    await executor.offered();
    addGateway(server, backend.gateway, links);
    lifetime.add(await startA2a(backend.gateway.service, links));
    server.serve();
    await writeFile(devFiles(dataDir).address, `${address}\n`);
    return address;
  });
  return { ...running, key: rootKey };
}
