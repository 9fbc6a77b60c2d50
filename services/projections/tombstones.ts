import type { TombstonesRequest, TombstonesResponse } from "../../gen/runnel/internal/v1/projections.js";
import type { Database } from "../../platform/database/database.js";

const PAGE_SIZE = 1000;

/**
 * Once a root's tombstone has gone, its key admits a new Run under the same id. What is left of its Thread would take
 * that Run, which may be another principal's, for one of its own.
 */
const UNNAMED = `not exists (select from runnel_runs as r
    where e.parent_run_id is null and r.thread_id = coalesce(e.thread_id, e.run_id))
  and not exists (select from runnel_runs as r where e.parent_run_id is null and r.run_id = e.thread_id)`;

export async function dueTombstones(
  database: Database,
  { erasedBeforeMs, goneRunIds }: TombstonesRequest,
): Promise<TombstonesResponse> {
  const due = "from runnel_erased as e where update_ms < $1";
  if (goneRunIds.length > 0)
    await database.query(`delete ${due} and run_id = any($2::uuid[])`, [erasedBeforeMs, goneRunIds]);
  const rows = await database.query<{ run_id: string }>(
    `select run_id ${due} and ${UNNAMED} order by update_ms limit ${PAGE_SIZE}`,
    [erasedBeforeMs],
  );
  return { runIds: rows.map(({ run_id }) => run_id) };
}
