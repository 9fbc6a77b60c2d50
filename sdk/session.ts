import { ConfigError } from "../core/errors.js";
import type { ModelClient } from "../core/model.js";
import { createLogger } from "../platform/logger.js";
import { retrying } from "../platform/retry.js";
import type { ExportOptions } from "../services/projections/export/options.js";
import { prepareExecutor, type RuntimeOptions } from "../wiring/executor.js";
import { prepareExports } from "../wiring/exports.js";
import { Client } from "./client.js";
import { memoryStore, type Store } from "./stores.js";

export interface SessionOptions extends RuntimeOptions, ExportOptions {
  /** `memoryStore()` unless set. */
  store?: Store;
  /** The Scope of calls that name none. The tenant is "local" unless set. */
  tenant?: string;
  principal?: string;
}

/** A Client with an executor running in this process. With several models, each serves the names that it lists. */
export async function session(
  model: ModelClient | readonly ModelClient[],
  options: SessionOptions = {},
): Promise<Client> {
  const { store = memoryStore(), tenant = "local", principal, langsmith, telemetry, ...runtime } = options;
  if (!tenant) throw new ConfigError("options: tenant is empty.");
  const startExecutor = prepareExecutor([model].flat(), runtime);
  const startExports = prepareExports({ langsmith, telemetry }, runtime.http);
  const logger = createLogger(process.env.RUNNEL_LOG_LEVEL || "error");
  const open = await store.open(logger);
  const exports = await startExports(open.storage, logger).catch(async (error: unknown) => {
    await open.close();
    throw error;
  });
  const executor = startExecutor({ log: open.log, scheduler: open.scheduler, logger });
  const close = () => executor.close(0).finally(() => exports.close().finally(() => open.close()));
  const giveUpMs = performance.now() + open.patienceMs;
  try {
    await retrying(
      () => executor.offered(),
      () => performance.now() < giveUpMs,
    );
  } catch (error) {
    await close();
    throw error;
  }
  return new Client({ ...open, scope: { tenant, principal }, offered: () => executor.offered(), close });
}
