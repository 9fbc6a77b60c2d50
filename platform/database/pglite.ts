import { resolve } from "node:path";
import { folderError, lockFolder } from "../servers/folder-lock.js";
import type { Database } from "./database.js";
import { PgliteFolder } from "./pglite-folder.js";
import { PgliteSocket } from "./pglite-socket.js";
import { withUpkeep } from "./pglite-upkeep.js";
import { PooledDatabase } from "./pooled-database.js";

/**
 * An embedded PostgreSQL, in memory without `dataDir`. It is for data that can be rebuilt: files that a crash left
 * unusable are discarded, and it opens empty.
 */
export async function openPglite(dataDir?: string): Promise<Database> {
  if (dataDir === undefined) return start(undefined);
  const lock = await lockFolder(dataDir);
  try {
    const database = await startInFolder(new PgliteFolder(resolve(dataDir)));
    let closed: Promise<void> | undefined;
    return { ...database, close: () => (closed ??= database.close().finally(() => lock.close())) };
  } catch (error) {
    await lock.close();
    throw folderError(dataDir, error);
  }
}

async function startInFolder(folder: PgliteFolder): Promise<Database> {
  if (await folder.isTrusted()) {
    await folder.markOpen();
    const reopened = await start(folder).catch(() => undefined);
    if (reopened) return reopened;
  }
  await folder.discard();
  const created = await start(folder);
  await folder.markOpen().catch(async (error: unknown) => {
    await created.close();
    throw error;
  });
  return created;
}

async function start(folder: PgliteFolder | undefined): Promise<Database> {
  let socket: PgliteSocket | undefined;
  // Every setting is given, so that none comes from the PG* variables, which are meant for a server.
  const login = { host: "pglite", user: "postgres", database: "postgres", ssl: false, options: " " };
  const stream = () => (socket = new PgliteSocket(folder?.files, socket));
  // A thread that died is replaced by the next call, which reports any failure.
  const database = new PooledDatabase("PGlite", { ...login, stream, max: 1, idleTimeoutMillis: 0 }, () => undefined);
  try {
    await database.query("SELECT 1");
  } catch (error) {
    socket?.destroy();
    await socket?.ended;
    throw error;
  }
  return {
    ...withUpkeep(database),
    async close() {
      await database.close();
      if (await socket?.ended) await folder?.markClosed();
    },
  };
}
