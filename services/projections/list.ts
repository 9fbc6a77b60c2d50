import { addCosts } from "../../core/cost.js";
import { InvalidArgument } from "../../core/errors.js";
import { RUN_ID } from "../../core/ids.js";
import { isoTime } from "../../core/views/time.js";
import type { ListRequest, ListResponse } from "../../gen/runnel/internal/v1/projections.js";
import type { Lifecycle, TerminalState, Usage } from "../../gen/runnel/v1/record.js";
import { RunFilter } from "../../gen/runnel/v1/runnel.js";
import type { RunSummary } from "../../gen/runnel/v1/view.js";
import type { Database } from "../../platform/database/database.js";
import { labelOf } from "./changes.js";

interface Row extends Sums {
  run_id: string;
  tenant: string;
  principal: string;
  labels: string[] | null;
  version_hash: string;
  spec_name: string;
  thread_id: string | null;
  parent_run_id: string | null;
  admit_ms: number;
  update_ms: number;
  lifecycle: Lifecycle;
  terminal_state: TerminalState | null;
  wait_kinds: string[] | null;
  turns: number;
}

export interface Sums {
  input: number;
  cache_read: number;
  cache_write: number;
  output: number;
  reasoning: number;
  known_cost: string;
  calls_without_cost: number;
}

export const usageOf = (row: Sums): Usage => ({
  input: row.input,
  cacheRead: row.cache_read,
  cacheWrite: row.cache_write,
  output: row.output,
  reasoning: row.reasoning,
});

/** A `where` clause in which every value is a parameter. */
export class Conditions {
  readonly values: unknown[] = [];
  readonly #terms = ["true"];

  constructor(tenant: string, filter: RunFilter = RunFilter.create()) {
    const { lifecycle, terminalState, specName, versionHash, threadId, principal, labels, since, until, waitKinds } =
      filter;
    const equal = {
      tenant,
      lifecycle,
      terminal_state: terminalState,
      spec_name: specName,
      version_hash: versionHash,
      principal,
    };
    for (const [column, value] of Object.entries(equal)) if (value) this.add(`${column} = ?`, value);
    if (threadId) this.add("(thread_id = ?::uuid or (run_id = ?::uuid and thread_id is null))", threadId, threadId);
    if (Object.keys(labels).length > 0) this.add("labels @> ?::text[]", Object.entries(labels).map(labelOf));
    if (filter.parentRunId) this.add("parent_run_id = ?::uuid", filter.parentRunId);
    if (filter.rootsOnly) this.add("parent_run_id is null");
    if (since) this.add("admit_ms >= ?", Date.parse(since));
    if (until) this.add("admit_ms < ?", Date.parse(until));
    if (waitKinds.length > 0) this.add("wait_kinds && ?::text[]", waitKinds);
    // Saying so lets the planner use the small index.
    if (waitKinds.length > 0 || (lifecycle && lifecycle !== "settled")) this.add("terminal_state is null");
  }

  add(sql: string, ...values: unknown[]): void {
    this.#terms.push(sql.replaceAll("?", () => `$${this.values.push(values.shift())}`));
  }

  toString(): string {
    return this.#terms.join(" and ");
  }
}

export async function listRuns(
  database: Database,
  { tenant, filter, pageSize, pageToken }: ListRequest,
): Promise<ListResponse> {
  const where = new Conditions(tenant, filter);
  if (pageToken) {
    const [, admitMs, runId = ""] = /^(\d{1,15})\.(.*)$/.exec(pageToken) ?? [];
    if (!RUN_ID.test(runId)) throw new InvalidArgument("`pageToken` is not one that `list` gave.");
    where.add("(admit_ms, run_id) < (?::bigint, ?::uuid)", admitMs, runId);
  }
  const found = await database.query<Row>(
    `select * from runnel_runs where ${where.toString()} order by admit_ms desc, run_id desc limit ${pageSize + 1}`,
    where.values,
  );
  const rows = found.slice(0, pageSize);
  const last = found.length > pageSize ? rows.at(-1) : undefined;
  return {
    runs: rows.map(summaryOf),
    waitingRunIds: rows.filter(({ wait_kinds }) => wait_kinds).map(({ run_id }) => run_id),
    nextPageToken: last && `${last.admit_ms}.${last.run_id}`,
  };
}

function summaryOf(row: Row): RunSummary {
  const labels = Object.fromEntries((row.labels ?? []).map((label) => JSON.parse(label) as [string, string]));
  return {
    runId: row.run_id,
    scope: { tenant: row.tenant, principal: row.principal, labels },
    versionHash: row.version_hash,
    specName: row.spec_name,
    threadId: row.thread_id ?? row.run_id,
    lifecycle: row.lifecycle,
    terminalState: row.terminal_state ?? undefined,
    turns: row.turns,
    usage: usageOf(row),
    parentRunId: row.parent_run_id ?? undefined,
    cost: row.calls_without_cost === 0 ? addCosts(row.known_cost, "0") : undefined,
    waits: [],
    admitTime: isoTime(row.admit_ms),
    updateTime: isoTime(row.update_ms),
  };
}
