import { ConfigError } from "../core/errors.js";
import type { ModelClient } from "../core/model.js";
import { createLogger } from "../platform/logger.js";
import { retrying } from "../platform/retry.js";
import type { ExportOptions } from "../services/projections/export/options.js";
import { prepareA2a, type A2aOptions } from "../wiring/a2a.js";
import { prepareExecutor, type RuntimeOptions } from "../wiring/executor.js";
import { prepareExports } from "../wiring/exports.js";
import { keepingOf, type KeepingOptions } from "../wiring/keeping.js";
import { Client } from "./client.js";
import { memoryStore, type Store } from "./stores.js";

export interface SessionOptions extends RuntimeOptions, ExportOptions, KeepingOptions {
  /** `memoryStore()` unless set. */
  store?: Store;
  /** The Scope of calls that name none. The tenant is "local" unless set. */
  tenant?: string;
  principal?: string;
  /** Serves published agents to A2A clients. Calling remote agents needs no option. */
  a2a?: A2aOptions;
}

/** `a2aUrl` is where it listens, if it was given `a2a`. */
export type Session = Client & { readonly a2aUrl: string | undefined };

/** A Client with an executor running in this process. With several models, each serves the names that it lists. */
export async function session(
  model: ModelClient | readonly ModelClient[],
  options: SessionOptions = {},
): Promise<Session> {
  const { store = memoryStore(), tenant = "local", principal, langsmith, telemetry, a2a, ...rest } = options;
  const { blob, retentionDays, tombstoneDays, ...runtime } = rest;
  const keeping = keepingOf({ blob, retentionDays, tombstoneDays });
  if (!tenant) throw new ConfigError("options: tenant is empty.");
  const startExecutor = prepareExecutor([model].flat(), runtime);
  const startExports = prepareExports({ langsmith, telemetry }, runtime.http);
  const startA2a = prepareA2a(a2a);
  const logger = createLogger(process.env.RUNNEL_LOG_LEVEL || "error");
  const open = await store.open(logger, keeping);
  const exports = await startExports(open.storage, logger, keeping.blob).catch(async (error: unknown) => {
    await open.close();
    throw error;
  });
  const executor = startExecutor({ log: open.log, scheduler: open.scheduler, logger });
  let listener: Awaited<ReturnType<typeof startA2a>> | undefined;
  const close = () =>
    Promise.all([listener?.close(), executor.close(0)])
      .then(() => undefined)
      .finally(() => exports.close().finally(() => open.close()));
  const giveUpMs = performance.now() + open.patienceMs;
  try {
    await retrying(
      () => executor.offered(),
      () => performance.now() < giveUpMs,
    );
    listener = await startA2a(open.gateway, { log: open.log, logger });
  } catch (error) {
    await close();
    throw error;
  }
  const client = new Client({ ...open, scope: { tenant, principal }, offered: () => executor.offered(), close });
  return Object.assign(client, { a2aUrl: listener.url });
}
