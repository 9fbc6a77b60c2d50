import { addCosts, totalCostOf } from "../../core/cost.js";
import { InvalidArgument, LimitExceeded } from "../../core/errors.js";
import type { UsageRequest, UsageResponse } from "../../gen/runnel/internal/v1/projections.js";
import type { UsageTotals } from "../../gen/runnel/v1/view.js";
import type { Database } from "../../platform/database/database.js";
import { Conditions, usageOf, type Sums } from "./list.js";

const GROUPS = new Map([
  ["tenant", "tenant"],
  ["principal", "principal"],
  ["specName", "spec_name"],
  ["versionHash", "version_hash"],
  ["day", "to_char(to_timestamp(admit_ms / 1000) at time zone 'UTC', 'YYYY-MM-DD')"],
]);
const GROUPS_MAX = 100_000;

const COUNTED = [
  "input",
  "cache_read",
  "cache_write",
  "output",
  "reasoning",
  "model_calls",
  "calls_without_usage",
  "calls_without_cost",
];
const SUMS = [
  "count(*) as runs",
  "coalesce(sum(known_cost), 0) as known_cost",
  ...COUNTED.map((column) => `coalesce(sum(${column}), 0)::bigint as ${column}`),
].join(", ");

type Row = Sums & { name: string | null; runs: number; model_calls: number; calls_without_usage: number };

/** Each row holds a Run's own calls only, so a tree is counted once. Erased Runs were paid for too. */
export async function sumUsage(database: Database, { tenant, filter, groupBy }: UsageRequest): Promise<UsageResponse> {
  const group = GROUPS.get(groupBy);
  if (groupBy && !group) throw new InvalidArgument(`groupBy must be one of ${[...GROUPS.keys()].join(", ")}.`);
  const where = new Conditions(tenant, filter);
  const from = `${SUMS} from (table runnel_runs union all table runnel_erased) as runs where ${where.toString()}`;
  const rows = await database.query<Row>(
    group
      ? `select (${group}) collate "C" as name, ${from} group by rollup (1) order by 1 nulls first limit ${GROUPS_MAX + 2}`
      : `select null as name, ${from}`,
    where.values,
  );
  const [totals, ...groups] = rows.map(totalsOf);
  if (groups.length > GROUPS_MAX)
    throw new LimitExceeded(`That makes over ${GROUPS_MAX} groups. Narrow the filter.`, { limit: "usageGroups" });
  return { totals, groups };
}

function totalsOf(row: Row): UsageTotals {
  const known = { knownCost: addCosts(row.known_cost, "0"), callsWithoutCost: row.calls_without_cost };
  return {
    ...known,
    group: row.name ?? undefined,
    runs: row.runs,
    usage: usageOf(row),
    cost: totalCostOf(known),
    modelCalls: row.model_calls,
    callsWithoutUsage: row.calls_without_usage,
  };
}
