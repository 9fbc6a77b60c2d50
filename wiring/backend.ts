import type { Blobs } from "../platform/blobs/blobs.js";
import type { Database } from "../platform/database/database.js";
import type { Logger } from "../platform/logger.js";
import type { Storage } from "../platform/storage/storage.js";
import type { Retention } from "../services/gateway/erasure/retention.js";
import type { Broker } from "../platform/subscribers/broker.js";
import { startGateway, type Gateway } from "../services/gateway/service.js";
import { Log } from "../services/log/service.js";
import { Projections } from "../services/projections/service.js";
import { Scheduler } from "../services/scheduler/service.js";

/** Long enough to ride out a pause for garbage collection, short enough that a frozen executor is soon replaced. */
export const LEASE_SECONDS = 10;

export interface BackendOptions {
  storage: Storage;
  openDatabase: () => Promise<Database>;
  /** The database is in memory. */
  volatile?: boolean | undefined;
  blobs?: Blobs;
  retention?: Retention | undefined;
  rootKey: string;
  logger: Logger;
  leaseMs: number;
  /** Whether every executor of an earlier start is known to have ended with it. */
  alone: boolean;
  maxQueuedRuns?: number;
  broker?: Broker | undefined;
}

export interface Backend {
  gateway: Gateway;
  log: Log;
  scheduler: Scheduler;
  projections: Projections;
  close(): Promise<void>;
}

/** Every service but the executor, joined by direct calls. */
export async function startBackend({
  storage,
  openDatabase,
  volatile,
  blobs,
  retention,
  rootKey,
  logger,
  leaseMs,
  alone,
  maxQueuedRuns,
  broker,
}: BackendOptions): Promise<Backend> {
  const log = new Log(storage, blobs);
  const scheduler = new Scheduler({ storage, log, logger, leaseMs, alone });
  const projections = new Projections({ storage, logger, openDatabase, volatile });
  const gateway = await startGateway({
    storage,
    log,
    scheduler,
    projections,
    maxQueuedRuns,
    rootKey,
    logger,
    retention,
    broker,
  });
  await scheduler.start().catch((error: unknown) => {
    gateway.close();
    throw error;
  });
  scheduler.ended.catch((error: unknown) => logger.fatal({ err: error }, "the scheduler has stopped"));
  return {
    gateway,
    log,
    scheduler,
    projections,
    async close() {
      gateway.close();
      await Promise.all([scheduler.close(), projections.close()]);
    },
  };
}
