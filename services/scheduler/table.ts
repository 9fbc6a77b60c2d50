import { LRUCache } from "lru-cache";
import { NewerFormat } from "../../core/errors.js";
import { Needs, type Standing } from "../../gen/runnel/v1/record.js";
import type { Logger } from "../../platform/logger.js";
import { backoffMs } from "../../platform/retry.js";
import { noteCost } from "./budgets.js";
import { Census } from "./census.js";
import type { Commands } from "./commands.js";
import { isSuspect, type Executor } from "./executor.js";
import { Queue } from "./queue.js";
import type { Facts, Lease, Row } from "./row.js";

/** Node's timers overflow past this. One that fires early is set again. */
const TIMER_MS_MAX = 2 ** 31 - 1;

export interface TableOptions {
  commands: Commands;
  logger: Logger;
  /** How long a Run that the log shows as held may go unclaimed before its Attempt counts as lost. */
  unclaimedMs: number;
  /** Something may have become grantable. */
  onRunnable(): void;
  onUnleased(row: Row): void;
  /** It has settled, or has been set aside. */
  onGone(row: Row): void;
}

/** Every Run that has not settled, each queued, leased or parked, with one timer for whatever is due next. */
export class Table {
  readonly rows = new Map<string, Row>();
  readonly queue = new Queue();
  readonly census = new Census();
  readonly aside = new Set<string>();
  /** Those of them that are left to a newer release. They may yet settle, so the Runs that continue them wait. */
  readonly newer = new Set<string>();
  /** By the id of the predecessor that they wait for. */
  readonly #successors = new Map<string, Set<Row>>();
  /** Runs of one Version share one `Needs`, which keeps a row small. */
  readonly #needs = new LRUCache<string, Needs>({ max: 1000 });
  readonly #options: TableOptions;
  /** Nothing is acted on while the table is catching up with the streams, or after it has closed. */
  #active = false;

  constructor(options: TableOptions) {
    this.#options = options;
  }

  get isActive(): boolean {
    return this.#active;
  }

  activate(): void {
    this.#active = true;
    for (const row of this.rows.values()) this.#review(row);
  }

  close(): void {
    this.#active = false;
    for (const row of this.rows.values()) clearTimeout(row.timer);
  }

  add({ runId, tenant, predecessor, lineage, priority, needs, standing, budget }: Facts): void {
    const key = JSON.stringify(needs);
    // A snapshot lacks the fields that were added after it was stored.
    const shared = this.#needs.get(key) ?? Needs.create(needs);
    this.#needs.set(key, shared);
    const row: Row = {
      runId,
      tenant,
      predecessor,
      lineage,
      priority,
      budget,
      needs: shared,
      standing,
      lease: undefined,
      place: undefined,
      timer: undefined,
      timerMs: Infinity,
      pauseMs: 0,
      declines: 0,
      wantedTool: "",
    };
    this.rows.set(runId, row);
    this.census.move(tenant, undefined, standing.lifecycle);
    this.update(row, standing);
  }

  update(row: Row, standing: Standing): void {
    this.census.move(row.tenant, row.standing.lifecycle, standing.lifecycle);
    row.standing = standing;
    noteCost(this.rows, row, standing.knownCost);
    if (standing.lifecycle === "settled") this.#remove(row);
    else this.#review(row);
  }

  /** One bad log must stop no other Run. */
  setAside(runId: string, error: unknown): void {
    this.#options.logger.error({ runId, err: error }, "a Run is set aside");
    this.aside.add(runId);
    if (error instanceof NewerFormat) this.newer.add(runId);
    const row = this.rows.get(runId);
    if (!row) return;
    this.#revoke(row);
    this.#remove(row);
  }

  /** A Run that was left to a newer release has proved to be readable, corrupt or gone. */
  unblockAfter(runId: string): void {
    if (this.newer.delete(runId) && !this.rows.has(runId)) this.#passOn(runId, runId);
  }

  /** Whether the Runs that continue this one must wait. */
  blocks(runId: string): boolean {
    return this.rows.has(runId) || this.newer.has(runId);
  }

  isBlocked(row: Row): boolean {
    return row.predecessor !== "" && this.blocks(row.predecessor);
  }

  block(row: Row, predecessor: string): void {
    this.#successors.get(row.predecessor)?.delete(row);
    row.predecessor = predecessor;
    this.#review(row);
  }

  lease(row: Row, executor: Executor, attempt: number): void {
    row.lease = { attempt, executor, losing: false };
    row.pauseMs = 0;
    executor.rows.add(row);
    this.#review(row);
  }

  /** The executor did not take the Run up, so the log knows nothing of this Lease. */
  decline(row: Row): void {
    this.#unlease(row);
    row.pauseMs = Date.now() + backoffMs(row.declines++);
    this.#review(row);
  }

  /** Writes the end of the Attempt, which fences it. The Run is queued again when that comes back on the stream. */
  lose(row: Row): void {
    if (!row.lease || row.lease.losing) return;
    const { attempt } = row.lease;
    this.#revoke(row);
    const lease: Lease = (row.lease = { attempt, executor: undefined, losing: true });
    this.#review(row);
    void this.#options.commands.give(row.runId, { $case: "loseAttempt", value: { attempt } }).then((done) => {
      if (done || row.lease !== lease) return;
      lease.losing = false;
      row.pauseMs = Date.now() + backoffMs(row.declines++);
      this.#review(row);
    });
  }

  #revoke(row: Row): void {
    row.lease?.executor?.tell({ $case: "revoke", value: { runId: row.runId, attempt: row.lease.attempt } });
    this.#unlease(row);
  }

  #unlease(row: Row): void {
    if (row.lease?.executor?.rows.delete(row)) this.#options.onRunnable();
    row.lease = undefined;
    this.#options.onUnleased(row);
  }

  #remove(row: Row): void {
    if (this.rows.delete(row.runId)) this.census.move(row.tenant, row.standing.lifecycle, undefined);
    this.queue.remove(row);
    this.#unlease(row);
    clearTimeout(row.timer);
    this.#successors.get(row.predecessor)?.delete(row);
    // A Run that was stopped before it began leaves its successors to wait for what it was waiting for.
    if (!this.newer.has(row.runId)) this.#passOn(row.runId, row.predecessor || row.runId);
    if (this.#active) this.#options.onGone(row);
  }

  #passOn(runId: string, predecessor: string): void {
    const successors = this.#successors.get(runId);
    this.#successors.delete(runId);
    for (const successor of successors ?? []) this.block(successor, predecessor);
  }

  /** Puts a row where its standing says that it belongs. */
  #review(row: Row): void {
    if (this.rows.get(row.runId) !== row) return;
    const blocked = this.isBlocked(row);
    if (blocked) this.#successors.set(row.predecessor, (this.#successors.get(row.predecessor) ?? new Set()).add(row));
    if (!this.#active) return;
    const { standing } = row;
    const nowMs = Date.now();
    const { held } = standing;
    if (row.lease && row.lease.attempt <= standing.attempt - (held ? 1 : 0)) {
      // An executor knows that its own Commit ended the Attempt, and hears of any other through `changed`.
      this.#unlease(row);
      row.pauseMs = row.declines = 0;
    }
    if (held && !row.lease) {
      row.lease = { attempt: standing.attempt, executor: undefined, losing: false };
      row.pauseMs = nowMs + this.#options.unclaimedMs;
    }

    const ready = standing.lifecycle === "queued" && !row.lease && !blocked;
    const readyMs = Math.max(standing.retryTimeMs, row.pauseMs);
    if (!ready || readyMs > nowMs) this.queue.remove(row);
    else if (!row.place) {
      this.queue.add(row, JSON.stringify([isSuspect(row), standing.nextModel, row.wantedTool, row.needs]), nowMs);
      this.#options.onRunnable();
    }

    const unclaimed = row.lease && !row.lease.executor && !row.lease.losing;
    this.#setTimer(
      row,
      nowMs,
      Math.min(this.#tickTimeOf(row), ready && !row.place ? readyMs : Infinity, unclaimed ? row.pauseMs : Infinity),
    );
  }

  #tickTimeOf({ standing, lease }: Row): number {
    return Math.min(standing.dueTimeMs || Infinity, (lease?.executor && standing.overrunTimeMs) || Infinity);
  }

  #setTimer(row: Row, nowMs: number, timerMs: number): void {
    if (timerMs === row.timerMs) return;
    clearTimeout(row.timer);
    row.timerMs = timerMs;
    row.timer = timerMs === Infinity ? undefined : setTimeout(this.#fire, Math.min(timerMs - nowMs, TIMER_MS_MAX), row);
  }

  readonly #fire = (row: Row): void => {
    const nowMs = Date.now();
    row.timerMs = Infinity;
    if (row.lease && !row.lease.executor && !row.lease.losing && row.pauseMs <= nowMs) return this.lose(row);
    if (this.#tickTimeOf(row) > nowMs) return this.#review(row);
    const { standing } = row;
    void this.#options.commands
      .give(row.runId, { $case: "tick", value: { liveAttempt: row.lease?.executor ? row.lease.attempt : 0 } })
      .then(() => {
        // Either the Commit is on its way here, or the log service's clock is behind and it must be asked again.
        if (this.#active && row.standing === standing && this.rows.has(row.runId))
          this.#setTimer(row, Date.now(), Date.now() + 100);
      });
  };
}
