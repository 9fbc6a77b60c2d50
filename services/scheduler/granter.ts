import { sizeBoundOf } from "../../core/encode.js";
import type { AskPermit } from "../../gen/runnel/internal/v1/scheduler.js";
import { noteCost, overBudget } from "./budgets.js";
import type { Executor } from "./executor.js";
import type { Family } from "./family.js";
import { Permits } from "./permits.js";
import type { Row } from "./row.js";
import type { Relay } from "./served/relay.js";
import type { Table } from "./table.js";

const NO_COMMIT = new Uint8Array();

/** Decides what may start: queued Runs on executors with room, and model calls under their limits and budgets. */
export class Granter {
  readonly permits = new Permits(() => this.grantSoon());
  #open = false;
  #due = false;

  constructor(
    private readonly table: Table,
    private readonly family: Family,
    private readonly executors: ReadonlyMap<string, Executor>,
    private readonly relay: Relay,
  ) {}

  open(): void {
    this.#open = true;
    this.grantSoon();
  }

  close(): void {
    this.#open = false;
    this.permits.close();
  }

  /** Never inside the change that caused it, so that the table is whole. */
  grantSoon(): void {
    if (this.#due) return;
    this.#due = true;
    queueMicrotask(() => {
      this.#due = false;
      this.grant();
    });
  }

  /** One Run to each executor in turn, the emptiest first, until none can take more. */
  grant(admissions?: Map<string, Uint8Array>): void {
    if (!this.#open || this.table.queue.isEmpty) return;
    let takers = [...this.executors.values()].sort((a, b) => a.rows.size - b.rows.size);
    while (takers.length > 0)
      takers = takers.filter((executor) => executor.room > 0 && this.#grantOne(executor, admissions));
  }

  /** Each Run has one model call at a time, so a `maxCost` is overshot by at most one call for each Run under it. */
  permit(executor: Executor, row: Row, { lease, model, knownCost }: AskPermit): void {
    noteCost(this.table.rows, row, knownCost);
    const over = overBudget(this.table.rows, row);
    if (!over) return executor.tell({ $case: "permit", value: { lease, granted: this.permits.take(row, model) } });
    const message = `Model calls have cost $${over.budget?.treeCost}, and the limit is $${over.budget?.maxCost} (limits.maxCost).`;
    void this.family.failAbove(row, over.runId, { code: "LimitExceeded", message });
  }

  #grantOne(executor: Executor, admissions: Map<string, Uint8Array> | undefined): boolean {
    const { table, permits, relay } = this;
    const row = table.queue.take((next) => executor.accepts(next, relay) && permits.hasRoom(next.standing.nextModel));
    if (!row) return false;
    const lease = { runId: row.runId, attempt: row.standing.attempt + 1 };
    table.lease(row, executor, lease.attempt);
    const { nextModel } = row.standing;
    const permit = permits.isLimited(nextModel) && permits.take(row, nextModel) ? nextModel : "";
    const commit = admissions?.get(row.runId) ?? NO_COMMIT;
    const served = relay.grant(row, executor.lacks(row.needs).tools, lease.attempt);
    const bytes = commit.length + (served.length > 0 ? sizeBoundOf(served) : 0);
    executor.tell({ $case: "grant", value: { lease, permit, commit, served } }, bytes);
    return true;
  }
}
