import { resolve } from "node:path";
import { ConfigError } from "../core/errors.js";
import { SchedulerServiceDefinition } from "../gen/runnel/internal/v1/scheduler.js";
import { RunnelServiceDefinition } from "../gen/runnel/v1/runnel.js";
import { Blobs } from "../platform/blobs/blobs.js";
import type { Database } from "../platform/database/database.js";
import type { Logger } from "../platform/logger.js";
import type { StreamMethod, UnaryMethod } from "../platform/rpc/service.js";
import type { GatewayService, LogService, SchedulerService } from "../platform/rpc/services.js";
import { memoryStorage } from "../platform/storage/memory.js";
import type { Storage } from "../platform/storage/storage.js";
import { newKeySecret } from "../services/gateway/keys.js";
import { LEASE_SECONDS, startBackend } from "../wiring/backend.js";
import { keepingOf, type Keeping } from "../wiring/keeping.js";
import { dial, type ConnectOptions } from "./connect.js";

export interface OpenStore {
  gateway: GatewayService;
  key: string;
  log: LogService;
  scheduler: SchedulerService;
  /** Unset if the log is another process's. */
  storage?: Storage;
  patienceMs: number;
  close(): Promise<void> | void;
}

/** Where a session's Runs live. Several sessions may use one store, one after another or at once. */
export interface Store {
  open(logger: Logger, keeping?: Keeping): Promise<OpenStore>;
}

const describe = ({ blob, retentionDays, tombstoneDays }: Keeping): string =>
  JSON.stringify([blob.map((store) => (store === "jetstream" ? store : store.name)), retentionDays, tombstoneDays]);
const DEFAULT_KEEPING = keepingOf({});
const KEEPING_OPTIONS = "`blob`, `retentionDays` and `tombstoneDays`";

/** Copies each reply as gRPC would, so that both wirings give the same shape and a caller cannot change a cache. */
function copying(gateway: GatewayService): GatewayService {
  const methods = Object.entries(RunnelServiceDefinition.methods).map(
    ([name, { responseType, requestStream, responseStream }]) => {
      const method = gateway[name as keyof GatewayService];
      const copy = (response: unknown): unknown => responseType.create(response as never);
      const stream: StreamMethod = async function* (request, context) {
        for await (const response of (method as StreamMethod)(request, context)) yield copy(response);
      };
      const unary: UnaryMethod = (request, context) => (method as UnaryMethod)(request, context).then(copy);
      return [name, requestStream ? method : responseStream ? stream : unary];
    },
  );
  return Object.fromEntries(methods) as GatewayService;
}

interface Parts {
  storage: Storage;
  openDatabase: () => Promise<Database>;
  volatile?: boolean;
  close?: () => Promise<void>;
}

/** Its services run in this process, from its first session's start to its last one's end. */
function ownStore(openParts: (logger: Logger) => Promise<Parts>): Store {
  let sessions = 0;
  let kept = "";
  let opening: Promise<OpenStore> | undefined;
  let closing: Promise<unknown> = Promise.resolve();

  async function start(logger: Logger, keeping: Keeping): Promise<OpenStore> {
    kept = describe(keeping);
    await closing;
    const { storage, openDatabase, volatile, close } = await openParts(logger);
    const key = newKeySecret();
    try {
      const backend = await startBackend({
        storage,
        openDatabase,
        volatile,
        blobs: await new Blobs(storage, keeping.blob, logger).check(),
        retention: keeping.retentionDays ? keeping : undefined,
        rootKey: key,
        logger,
        leaseMs: LEASE_SECONDS * 1000,
        alone: true,
      });
      const { log, scheduler } = backend;
      return {
        gateway: copying(backend.gateway.service),
        key,
        log,
        scheduler,
        storage,
        patienceMs: 15_000,
        close: () => backend.close().finally(close),
      };
    } catch (error) {
      await close?.();
      throw error;
    }
  }

  async function leave(): Promise<void> {
    if (--sessions > 0) return;
    const closed = opening?.then(
      (open) => open.close(),
      () => undefined,
    );
    opening = undefined;
    closing = Promise.allSettled([closed]);
    await closed;
  }

  return {
    async open(logger, keeping = DEFAULT_KEEPING) {
      if (opening && describe(keeping) !== kept)
        throw new ConfigError(`options: ${KEEPING_OPTIONS} must be those of the sessions that have this store open.`);
      sessions++;
      try {
        return { ...(await (opening ??= start(logger, keeping))), close: leave };
      } catch (error) {
        await leave();
        throw error;
      }
    },
  };
}

/** Nothing outlives the process: for tests and scripts. */
export function memoryStore(): Store {
  const storage = memoryStorage();
  const openDatabase = async () => (await import("../platform/database/pglite.js")).openPglite();
  return ownStore(() => Promise.resolve({ storage, openDatabase, volatile: true }));
}

/** Durable, in a folder, on a JetStream that it starts and stops. One process at a time can have it open. */
export function localStore(dir: string): Store {
  const dataDir = resolve(dir);
  return ownStore(async (logger) => {
    const { openLocalDatabase, openLocalStorage } = await import("../wiring/local.js");
    return { ...(await openLocalStorage(dataDir, logger)), openDatabase: () => openLocalDatabase(dataDir) };
  });
}

/** Joins a deployment as one more executor. The key must be a service key with the admin permission. */
export function clusterStore({ address, ...options }: { address: string } & Omit<ConnectOptions, "scope">): Store {
  return {
    async open(_, keeping = DEFAULT_KEEPING) {
      if (describe(keeping) !== describe(DEFAULT_KEEPING))
        throw new ConfigError(`options: with a clusterStore, ${KEEPING_OPTIONS} are the deployment's settings.`);
      const { logAt } = await import("../wiring/remote.js");
      const { rpc, ...dialled } = dial(address, options);
      return {
        ...dialled,
        log: logAt(rpc),
        scheduler: rpc.service(SchedulerServiceDefinition),
        close: () => rpc.close(),
      };
    },
  };
}
