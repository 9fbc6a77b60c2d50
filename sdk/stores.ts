import { resolve } from "node:path";
import { SchedulerServiceDefinition } from "../gen/runnel/internal/v1/scheduler.js";
import { RunnelServiceDefinition } from "../gen/runnel/v1/runnel.js";
import type { Database } from "../platform/database/database.js";
import type { Logger } from "../platform/logger.js";
import type { StreamMethod, UnaryMethod } from "../platform/rpc/service.js";
import type { GatewayService, LogService, SchedulerService } from "../platform/rpc/services.js";
import { memoryStorage } from "../platform/storage/memory.js";
import type { Storage } from "../platform/storage/storage.js";
import { newKeySecret } from "../services/gateway/keys.js";
import { LEASE_SECONDS, startBackend } from "../wiring/backend.js";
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
  open(logger: Logger): Promise<OpenStore>;
}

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
  close?: () => Promise<void>;
}

/** Its services run in this process, from its first session's start to its last one's end. */
function ownStore(openParts: (logger: Logger) => Promise<Parts>): Store {
  let sessions = 0;
  let opening: Promise<OpenStore> | undefined;
  let closing: Promise<unknown> = Promise.resolve();

  async function start(logger: Logger): Promise<OpenStore> {
    await closing;
    const { storage, openDatabase, close } = await openParts(logger);
    const key = newKeySecret();
    try {
      const backend = await startBackend({
        storage,
        openDatabase,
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
    async open(logger) {
      sessions++;
      try {
        return { ...(await (opening ??= start(logger))), close: leave };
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
  return ownStore(() => Promise.resolve({ storage, openDatabase }));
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
    async open() {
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
