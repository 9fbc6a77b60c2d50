import { ConfigError } from "../core/errors.js";
import { openPostgres } from "../platform/database/postgres.js";
import type { Logger } from "../platform/logger.js";
import { rebuild } from "../services/projections/rebuild.js";
import { openStorageAt } from "./process.js";
import type { Settings } from "./settings.js";
import { serverLinksIn } from "./tls.js";

export async function rebuildReadModels(settings: Settings, logger: Logger): Promise<number> {
  const { NATS_URL, DATABASE_URL } = settings;
  if (!NATS_URL || !DATABASE_URL) {
    throw new ConfigError(
      "A rebuild needs NATS_URL and DATABASE_URL. For the embedded database of `runnel dev` or a localStore, " +
        "stop that and delete `database` in its data folder: the next start builds it again.",
    );
  }
  const database = openPostgres(DATABASE_URL, logger, serverLinksIn(settings));
  const storage = await openStorageAt(NATS_URL, settings, logger);
  return rebuild(storage, database, logger).finally(() => Promise.all([storage.close(), database.close()]));
}
