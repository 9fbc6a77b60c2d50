import type { TombstonesRequest, TombstonesResponse } from "../../gen/runnel/internal/v1/projections.js";
import type { Database } from "../../platform/database/database.js";

const PAGE_SIZE = 1000;

export async function dueTombstones(
  database: Database,
  { erasedBeforeMs, goneRunIds }: TombstonesRequest,
): Promise<TombstonesResponse> {
  const due = "from runnel_erased where update_ms < $1";
  if (goneRunIds.length > 0)
    await database.query(`delete ${due} and run_id = any($2::uuid[])`, [erasedBeforeMs, goneRunIds]);
  const rows = await database.query<{ run_id: string }>(`select run_id ${due} order by update_ms limit ${PAGE_SIZE}`, [
    erasedBeforeMs,
  ]);
  return { runIds: rows.map(({ run_id }) => run_id) };
}
