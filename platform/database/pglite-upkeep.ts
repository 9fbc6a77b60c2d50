import type { Database } from "./database.js";

const DELAY_MS = 5000;

// The thresholds are autovacuum's defaults.
const TABLES_DUE = `
  SELECT CASE WHEN n_dead_tup > 50 + 0.2 * n_live_tup THEN 'VACUUM (ANALYZE) ' ELSE 'ANALYZE ' END || relid::regclass AS sql
  FROM pg_stat_user_tables
  WHERE n_dead_tup > 50 + 0.2 * n_live_tup OR n_mod_since_analyze > 50 + 0.1 * n_live_tup`;

const CHECKPOINT_DUE = `
  SELECT 'CHECKPOINT' AS sql FROM pg_control_checkpoint()
  WHERE pg_current_wal_lsn() - redo_lsn > pg_size_bytes(current_setting('max_wal_size')) / 2`;

/**
 * PGlite has no background processes, so by itself it never vacuums, analyzes or checkpoints, and its tables and
 * write-ahead log grow with every update. This does their work shortly after the database was used.
 */
export function withUpkeep(database: Database): Database {
  let timer: NodeJS.Timeout | undefined;

  async function upkeep(): Promise<void> {
    for (const due of [TABLES_DUE, CHECKPOINT_DUE]) {
      for (const { sql } of await database.query<{ sql: string }>(due)) await database.query(sql);
    }
  }

  function schedule(): void {
    timer ??= setTimeout(() => {
      timer = undefined;
      // A fault that lasts also meets the callers' own queries, which report it.
      upkeep().catch(() => undefined);
    }, DELAY_MS).unref();
  }

  return {
    query: (sql, params) => database.query<never>(sql, params).finally(schedule),
    transaction: (work) => database.transaction(work).finally(schedule),
    close: () => database.close(),
  };
}
