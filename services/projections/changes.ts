import { addSpending, noSpending, spend, type Spending } from "../../core/cost.js";
import { CorruptLog } from "../../core/errors.js";
import { RUN_ID } from "../../core/ids.js";
import { isStorableCost } from "../../core/remains.js";
import type * as log from "../../gen/runnel/internal/v1/log.js";
import type { RunErased, Scope, Standing, TerminalState } from "../../gen/runnel/v1/record.js";
import type { Database } from "../../platform/database/database.js";

/** What a batch of Commits does to one Run's row. */
interface Change {
  admitted: (log.CommitSummary_Admission & { scope: Scope; timeMs: number }) | undefined;
  updateMs: number;
  standing: Standing;
  terminalState: TerminalState | undefined;
  spending: Spending;
}

/** Labels are kept as one text for each, which an index can match exactly. */
export const labelOf = (entry: [string, string]): string => JSON.stringify(entry);

const REPLACED = ["update_ms", "lifecycle", "terminal_state", "wait_kinds", "turns"];
const SUMMED = [
  "input",
  "cache_read",
  "cache_write",
  "output",
  "reasoning",
  "known_cost",
  "model_calls",
  "calls_without_usage",
  "calls_without_cost",
];
const ROWS = "json_populate_recordset(null::runnel_runs, $1::text::json)";
const INSERT = `insert into runnel_runs select * from ${ROWS} on conflict do nothing`;
const UPDATE = `update runnel_runs as r set ${[
  ...REPLACED.map((column) => `${column} = c.${column}`),
  ...SUMMED.map((column) => `${column} = r.${column} + c.${column}`),
].join(", ")} from ${ROWS} as c where r.run_id = c.run_id and r.run_id = any($2::uuid[])`;

const ERASE = `insert into runnel_erased select * from ${ROWS}`;

function admissionIn({ versionHash, specName, threadId, parentRunId }: RunErased): log.CommitSummary_Admission {
  return { versionHash, specName, threadId, lineage: parentRunId ? [parentRunId] : [] };
}

/** A value that the database refused would fail its batch on every try, and so hold up every other Run's row. */
function fitsInRow(
  { modelCallFinished, runAdmitted, runErased }: log.CommitSummary_Record,
  { tenant, principal }: Scope,
): boolean {
  if (modelCallFinished?.cost !== undefined) return isStorableCost(modelCallFinished.cost);
  if (runErased && !isStorableCost(runErased.spending?.knownCost ?? "")) return false;
  const admission = runErased ? admissionIn(runErased) : runAdmitted;
  if (!admission) return true;
  const { versionHash, specName, threadId, lineage } = admission;
  const ids = threadId ? [threadId, ...lineage] : lineage;
  return ids.every((id) => RUN_ID.test(id)) && !(tenant + principal + versionHash + specName).includes("\0");
}

/** Commits gathered into one change per Run, so that a short Run is written once. */
export class Changes {
  readonly #byRun = new Map<string, Change>();
  readonly #erased = new Map<string, Change>();

  add(runId: string, { scope, standing, records }: log.CommitSummary & { standing: Standing }): void {
    if (!scope || records.length === 0 || !records.every((record) => fitsInRow(record, scope)))
      throw new CorruptLog(`The log of Run ${runId} holds an impossible cost, name or Thread.`);
    const [first] = records;
    if (standing.erased && first?.runErased) {
      const { admitTimeMs, terminalState, spending = noSpending() } = first.runErased;
      // It stands for the whole log, of which any part may have been purged before it was read.
      this.#byRun.delete(runId);
      return void this.#erased.set(runId, {
        admitted: { scope, timeMs: admitTimeMs, ...admissionIn(first.runErased) },
        updateMs: first.timeMs,
        standing,
        terminalState,
        spending: addSpending(noSpending(), spending),
      });
    }
    let change = this.#byRun.get(runId);
    if (!change) {
      change = { admitted: undefined, updateMs: 0, standing, terminalState: undefined, spending: noSpending() };
      this.#byRun.set(runId, change);
    }
    change.standing = standing;
    for (const { timeMs, modelCallFinished, runSettled, runAdmitted } of records) {
      change.updateMs = timeMs;
      if (modelCallFinished) change.spending = spend(change.spending, modelCallFinished);
      else if (runSettled) change.terminalState = runSettled.terminalState;
      else if (runAdmitted) change.admitted = { scope, timeMs, ...runAdmitted };
    }
  }

  /** Sums are added to, so this must share a transaction with the checkpoint. */
  async write(transaction: Pick<Database, "query">): Promise<void> {
    if (this.#erased.size > 0) {
      for (const table of ["runnel_runs", "runnel_erased"])
        await transaction.query(`delete from ${table} where run_id = any($1::uuid[])`, [[...this.#erased.keys()]]);
      await transaction.query(ERASE, [
        JSON.stringify([...this.#erased].map(([runId, change]) => rowOf(runId, change))),
      ]);
    }
    const rows = [...this.#byRun].map(([runId, change]) => rowOf(runId, change));
    const added = rows.filter(({ tenant }) => tenant !== undefined);
    const changed = rows.filter(({ tenant }) => tenant === undefined);
    if (added.length > 0) await transaction.query(INSERT, [JSON.stringify(added)]);
    if (changed.length > 0)
      await transaction.query(UPDATE, [JSON.stringify(changed), changed.map(({ run_id }) => run_id)]);
  }
}

const unlessEmpty = <Item>(items: Item[]): Item[] | undefined => (items.length > 0 ? items : undefined);

function rowOf(runId: string, { admitted, updateMs, standing, terminalState, spending }: Change) {
  return {
    run_id: runId,
    tenant: admitted?.scope.tenant,
    principal: admitted?.scope.principal,
    labels: admitted && unlessEmpty(Object.entries(admitted.scope.labels).map(labelOf)),
    version_hash: admitted?.versionHash,
    spec_name: admitted?.specName,
    thread_id: admitted?.threadId || undefined,
    parent_run_id: admitted?.lineage.at(-1),
    admit_ms: admitted?.timeMs,
    update_ms: updateMs,
    lifecycle: standing.lifecycle,
    terminal_state: terminalState,
    wait_kinds: unlessEmpty(standing.waitKinds),
    turns: standing.turns,
    input: spending.usage.input,
    cache_read: spending.usage.cacheRead,
    cache_write: spending.usage.cacheWrite,
    output: spending.usage.output,
    reasoning: spending.usage.reasoning,
    known_cost: spending.knownCost,
    model_calls: spending.modelCalls,
    calls_without_usage: spending.callsWithoutUsage,
    calls_without_cost: spending.callsWithoutCost,
  };
}
