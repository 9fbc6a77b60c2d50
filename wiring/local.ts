import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { openPglite } from "../platform/database/pglite.js";
import type { Database } from "../platform/database/database.js";
import type { Logger } from "../platform/logger.js";
import { startNatsServer } from "../platform/servers/nats-server.js";
import { openJetStream } from "../platform/storage/jetstream/index.js";
import type { Storage } from "../platform/storage/storage.js";

/** A JetStream of this process's own, in a data folder. */
export async function openLocalStorage(
  dataDir: string,
  logger: Logger,
): Promise<{ storage: Storage; close(): Promise<void> }> {
  const server = await startNatsServer({ dataDir: join(dataDir, "nats") });
  try {
    const storage = await openJetStream({
      url: server.url,
      token: server.token,
      monitorUrls: [server.monitorUrl],
      logger,
    });
    // The folder holds customer data and keys, and often lies inside a repository.
    await writeFile(join(dataDir, "nats", ".gitignore"), "*\n");
    return { storage, close: () => storage.close().finally(server.stop) };
  } catch (error) {
    await server.stop();
    throw error;
  }
}

export const openLocalDatabase = (dataDir: string): Promise<Database> => openPglite(join(dataDir, "database"));
