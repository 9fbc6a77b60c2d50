import assert from "node:assert";
import { CorruptLog, Unavailable } from "../../core/errors.js";
import type * as proto from "../../gen/runnel/internal/v1/scheduler.js";
import type { Logger } from "../../platform/logger.js";
import type { Peer } from "../../platform/rpc/service.js";
import type { LogService, SchedulerService } from "../../platform/rpc/services.js";
import type { Storage } from "../../platform/storage/storage.js";
import { awaitNewerAncestor } from "./ancestry.js";
import { noteCost, overBudget } from "./budgets.js";
import { Commands } from "./commands.js";
import { Executor } from "./executor.js";
import { queuedReasonOf } from "./explain.js";
import { Family } from "./family.js";
import { Follower } from "./follow.js";
import { Permits } from "./permits.js";
import type { Row } from "./row.js";
import { Table } from "./table.js";

export interface SchedulerOptions {
  storage: Storage;
  log: LogService;
  logger: Logger;
  /** How long a silent executor keeps its Leases. One whose stream has closed keeps them a tenth as long. */
  leaseMs: number;
  /** No executor can have outlived an earlier scheduler, so there is no need to wait for any. */
  alone: boolean;
}

const CHECKS_PER_LEASE = 5;
const NO_COMMIT = new Uint8Array();

/** Pushes Runs to executors. Safety never rests on it: the fence is in each Run's log. */
export class Scheduler implements SchedulerService {
  readonly #executors = new Map<string, Executor>();
  readonly #options: SchedulerOptions;
  readonly #table: Table;
  readonly #follower: Follower;
  readonly #commands: Commands;
  readonly #family: Family;
  readonly #permits = new Permits(() => this.#grantSoon());
  #granting = false;
  #grantDue = false;
  #opening: NodeJS.Timeout | undefined;

  constructor(options: SchedulerOptions) {
    const { storage, log, logger, leaseMs, alone } = options;
    this.#options = options;
    const commands = (this.#commands = new Commands(log, logger, (runId, error) => table.setAside(runId, error)));
    const table: Table = (this.#table = new Table({
      commands,
      logger,
      unclaimedMs: alone ? 0 : leaseMs,
      onRunnable: () => this.#grantSoon(),
      onUnleased: (row) => this.#permits.release(row),
      onGone: (row) => family.onGone(row),
    }));
    const family = (this.#family = new Family(commands, table.rows));
    this.#follower = new Follower({
      storage,
      log,
      logger,
      table,
      family,
      onBatch: (admissions) => this.#grant(admissions),
    });
  }

  async start(): Promise<void> {
    await this.#follower.start();
    this.#table.activate();
    this.#family.recover();
    const open = (): void => {
      this.#granting = true;
      this.#grantSoon();
    };
    // An executor may hold a grant that the log does not show yet. It gets the time to say so.
    if (this.#options.alone || this.#table.queue.isEmpty) open();
    else this.#opening = setTimeout(open, this.#options.leaseMs / 10);
  }

  get ended(): Promise<void> {
    return this.#follower.ended;
  }

  async close(): Promise<void> {
    this.#granting = false;
    clearTimeout(this.#opening);
    this.#commands.closed = true;
    this.#table.close();
    this.#permits.close();
    for (const executor of this.#executors.values()) this.#forget(executor);
    await this.#follower.close();
  }

  attach(peer: Peer<proto.AttachResponse>): Peer<proto.AttachRequest> {
    let executor: Executor | undefined;
    const silence = { checks: 0 };
    return {
      send: ({ notes }) => {
        silence.checks = 0;
        for (const { note } of notes) {
          if (note?.$case === "hello") executor = this.#greet(note.value, peer, silence);
          else if (note && executor?.peer === peer) this.#hear(executor, note);
        }
      },
      close: () => {
        const gone = executor;
        if (gone?.peer !== peer) return;
        gone.peer = undefined;
        clearTimeout(gone.watchdog);
        gone.watchdog = setTimeout(() => this.#lose(gone), this.#options.leaseMs / 10);
      },
    };
  }

  catalog(): Promise<proto.CatalogResponse> {
    return Promise.resolve({ offers: this.#attached().map(({ offer }) => offer) });
  }

  explain({ runId }: proto.ExplainRequest): Promise<proto.ExplainResponse> {
    return Promise.resolve({ reason: queuedReasonOf(this.#table, runId, this.#attached(), this.#permits) });
  }

  replay({ runId }: proto.ReplayRequest): Promise<proto.ReplayResponse> {
    this.#table.rows.get(runId)?.lease?.executor?.tell({ $case: "replay", value: runId });
    return Promise.resolve({});
  }

  #attached(): Executor[] {
    return [...this.#executors.values()].filter(({ peer }) => peer);
  }

  #greet(hello: proto.Hello, peer: Peer<proto.AttachResponse>, silence: { checks: number }): Executor {
    const executor = this.#executors.get(hello.executor) ?? new Executor(hello.executor);
    this.#executors.set(executor.name, executor);
    const earlier = executor.peer;
    executor.peer = peer;
    earlier?.close();
    clearTimeout(executor.watchdog);
    // Checks are counted rather than timed, so that a stall of this process is not blamed on the executors.
    executor.watchdog = setInterval(() => {
      if (++silence.checks > CHECKS_PER_LEASE) this.#lose(executor);
    }, this.#options.leaseMs / CHECKS_PER_LEASE).unref();

    const claimed = new Set(hello.leases.map(({ runId, attempt }) => `${runId}/${attempt}`));
    for (const row of [...executor.rows])
      if (!claimed.has(`${row.runId}/${row.lease?.attempt}`)) this.#table.decline(row);
    for (const lease of hello.leases) {
      executor.tell(
        this.#claim(executor, lease, hello.permits[lease.runId])
          ? { $case: "changed", value: lease.runId }
          : { $case: "revoke", value: lease },
      );
    }
    return executor;
  }

  #claim(executor: Executor, { runId, attempt }: proto.Lease, permit: string | undefined): boolean {
    const row = this.#table.rows.get(runId);
    if (!row || attempt !== row.standing.attempt + (row.standing.held ? 0 : 1)) return false;
    if (row.lease && (row.lease.losing || (row.lease.executor ?? executor) !== executor)) return false;
    this.#table.lease(row, executor, attempt);
    this.#permits.release(row);
    if (permit) this.#permits.adopt(row, permit);
    return true;
  }

  #hear(executor: Executor, note: NonNullable<proto.ExecutorNote["note"]>): void {
    if (note.$case === "hello") return;
    if (note.$case === "beat")
      return executor.tell({ $case: "echo", value: { beat: note.value, leaseMs: this.#options.leaseMs } });
    if (note.$case === "offer") {
      executor.offer = note.value;
      this.#permits.setLimits([...this.#executors.values()].map(({ offer }) => offer));
      return this.#grantSoon();
    }
    const lease = note.$case === "returnPermit" ? note.value : note.value.lease;
    assert(lease, `a ${note.$case} names its Lease`);
    const row = this.#table.rows.get(lease.runId);
    if (row?.lease?.executor !== executor || row.lease.attempt !== lease.attempt) return;
    if (note.$case === "returnPermit") this.#permits.release(row);
    else if (note.$case === "askPermit") this.#permit(executor, row, note.value);
    else if (note.value.reason === "declined") {
      this.#table.decline(row);
      void awaitNewerAncestor(this.#commands, this.#table, row);
    } else if (note.value.reason === "corrupt")
      this.#table.setAside(row.runId, new CorruptLog(`${executor.name} found the log corrupt.`));
    else this.#table.lose(row);
  }

  /** Each Run has one model call at a time, so a `maxCost` is overshot by at most one call for each Run under it. */
  #permit(executor: Executor, row: Row, { lease, model, knownCost }: proto.AskPermit): void {
    noteCost(this.#table.rows, row, knownCost);
    const over = overBudget(this.#table.rows, row);
    if (!over) return executor.tell({ $case: "permit", value: { lease, granted: this.#permits.take(row, model) } });
    const message = `Model calls have cost $${over.budget?.treeCost}, and the limit is $${over.budget?.maxCost} (limits.maxCost).`;
    void this.#family.failAbove(row, over.runId, { code: "LimitExceeded", message });
  }

  #lose(executor: Executor): void {
    if (executor.rows.size > 0)
      this.#options.logger.warn({ executor: executor.name, runs: executor.rows.size }, "an executor is lost");
    this.#forget(executor);
    for (const row of [...executor.rows]) this.#table.lose(row);
  }

  #forget(executor: Executor): void {
    const { peer } = executor;
    executor.peer = undefined;
    clearTimeout(executor.watchdog);
    this.#executors.delete(executor.name);
    peer?.close(new Unavailable("The scheduler has let this executor go."));
  }

  /** Never inside the change that caused it, so that the table is whole. */
  #grantSoon(): void {
    if (this.#grantDue) return;
    this.#grantDue = true;
    queueMicrotask(() => {
      this.#grantDue = false;
      this.#grant();
    });
  }

  /** One Run to each executor in turn, the emptiest first, until none can take more. */
  #grant(admissions?: Map<string, Uint8Array>): void {
    if (!this.#granting || this.#table.queue.isEmpty) return;
    let takers = [...this.#executors.values()].sort((a, b) => a.rows.size - b.rows.size);
    while (takers.length > 0) {
      takers = takers.filter((executor) => {
        const row =
          executor.room > 0
            ? this.#table.queue.take((next) => executor.accepts(next) && this.#permits.hasRoom(next.standing.nextModel))
            : undefined;
        if (!row) return false;
        const lease = { runId: row.runId, attempt: row.standing.attempt + 1 };
        this.#table.lease(row, executor, lease.attempt);
        const { nextModel } = row.standing;
        const permit = this.#permits.isLimited(nextModel) && this.#permits.take(row, nextModel) ? nextModel : "";
        executor.tell({ $case: "grant", value: { lease, permit, commit: admissions?.get(row.runId) ?? NO_COMMIT } });
        return true;
      });
    }
  }
}
