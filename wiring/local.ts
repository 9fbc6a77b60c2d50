import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { PortInUse } from "../core/errors.js";
import { openPglite } from "../platform/database/pglite.js";
import type { Database } from "../platform/database/database.js";
import type { Logger } from "../platform/logger.js";
import { startNatsServer, type NatsServer } from "../platform/servers/nats-server.js";
import { openJetStream } from "../platform/storage/jetstream/index.js";
import type { Storage } from "../platform/storage/storage.js";

/** Subscribers' credentials hold the address, so it should outlive a restart. */
async function startOnKeptPort(dataDir: string, logger: Logger): Promise<NatsServer> {
  const file = join(dataDir, "port");
  const port = Number(await readFile(file, "utf8").catch(() => "")) || 0;
  const server = await startNatsServer({ dataDir, port }).catch((error: unknown) => {
    if (!(error instanceof PortInUse)) throw error;
    return startNatsServer({ dataDir });
  });
  const taken = new URL(server.url).port;
  if (taken === String(port)) return server;
  if (port) logger.warn(`Port ${port} is in use, so NATS is at ${server.url} now, and subscribers need that URL.`);
  await writeFile(file, taken).catch((error: unknown) => logger.warn({ err: error }, "NATS's port cannot be kept"));
  return server;
}

/** A JetStream of this process's own, in a data folder. */
export async function openLocalStorage(
  dataDir: string,
  logger: Logger,
  { keepPort = false } = {},
): Promise<{ storage: Storage; server: NatsServer; close(): Promise<void> }> {
  const folder = join(dataDir, "nats");
  const server = await (keepPort ? startOnKeptPort(folder, logger) : startNatsServer({ dataDir: folder }));
  try {
    const storage = await openJetStream({
      url: server.url,
      token: server.token,
      monitorUrls: [server.monitorUrl],
      logger,
    });
    // The folder holds customer data and keys, and often lies inside a repository.
    await writeFile(join(folder, ".gitignore"), "*\n");
    return { storage, server, close: () => storage.close().finally(server.stop) };
  } catch (error) {
    await server.stop();
    throw error;
  }
}

export const openLocalDatabase = (dataDir: string): Promise<Database> => openPglite(join(dataDir, "database"));
