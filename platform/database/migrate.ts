import { ConfigError } from "../../core/errors.js";
import type { Database } from "./database.js";

/** "runnel" in ASCII. Every release must use the same key. */
const LOCK_KEY = 0x72756e6e656c;

/**
 * Applies the entries that this database has not had, in order, all or none. An entry is known by its position, so
 * the list only ever grows at its end.
 */
export async function migrate(db: Database, migrations: readonly string[]): Promise<void> {
  await db.transaction(async (tx) => {
    // Under a stricter default we would not see what the previous holder of the lock committed.
    await tx.query("SET TRANSACTION ISOLATION LEVEL READ COMMITTED");
    // A replica that froze here would keep all others from starting.
    await tx.query("SET LOCAL idle_in_transaction_session_timeout = '30s'");
    await tx.query("SELECT pg_advisory_xact_lock($1)", [LOCK_KEY]);
    await tx.query(`CREATE TABLE IF NOT EXISTS runnel_migrations (
      position integer PRIMARY KEY,
      applied_at timestamptz NOT NULL DEFAULT now()
    )`);
    const { length: applied } = await tx.query("SELECT position FROM runnel_migrations");
    if (applied > migrations.length) {
      throw new ConfigError(
        `A newer release of Runnel migrated this database (to ${applied}; this release knows ${migrations.length}). ` +
          "Upgrade, or use an empty database, which is rebuilt from the log.",
      );
    }
    for (const [index, sql] of migrations.slice(applied).entries()) {
      await tx.query(sql);
      await tx.query("INSERT INTO runnel_migrations (position) VALUES ($1)", [applied + index + 1]);
    }
  });
}
