import assert from "node:assert";
import { CorruptLog, Unavailable } from "../../core/errors.js";
import type { RelayRequest, RelayResponse } from "../../gen/runnel/internal/v1/relay.js";
import type * as proto from "../../gen/runnel/internal/v1/scheduler.js";
import type { Logger } from "../../platform/logger.js";
import { retrying } from "../../platform/retry.js";
import type { Peer } from "../../platform/rpc/service.js";
import type { LogService, SchedulerService } from "../../platform/rpc/services.js";
import type { Storage } from "../../platform/storage/storage.js";
import { awaitNewerAncestor } from "./ancestry.js";
import { Commands } from "./commands.js";
import { Doubts } from "./doubts.js";
import { Executor } from "./executor.js";
import { queuedReasonOf } from "./explain.js";
import { Family } from "./family.js";
import { Follower } from "./follow.js";
import { Granter } from "./granter.js";
import { Relay } from "./served/relay.js";
import { Table } from "./table.js";

export interface SchedulerOptions {
  storage: Storage;
  log: LogService;
  logger: Logger;
  /** How long a silent executor keeps its Leases. One whose stream has closed keeps them a tenth as long. */
  leaseMs: number;
  /** No executor can have outlived an earlier scheduler, so there is no need to wait for any. */
  alone: boolean;
  /** Where another may take over: whether none can have. It writes nothing while this is false. */
  mayAct?: () => boolean;
}

const CHECKS_PER_LEASE = 5;
/** Covers the back-offs of gRPC and of a stream, and a health check to find the active scheduler. */
const REATTACH_MS = 1500;

/** Keeps each executor's stream and Leases. Safety never rests on it: the fence is in each Run's log. */
export class Scheduler implements SchedulerService {
  readonly #executors = new Map<string, Executor>();
  readonly #options: SchedulerOptions;
  readonly #table: Table;
  readonly #follower: Follower;
  readonly #commands: Commands;
  readonly #family: Family;
  readonly #doubts: Doubts;
  readonly #granter: Granter;
  readonly #relay: Relay;
  #completeAtMs = 0;
  #opening: NodeJS.Timeout | undefined;

  constructor(options: SchedulerOptions) {
    const { storage, log, logger, leaseMs, alone, mayAct = () => true } = options;
    this.#options = options;
    const commands = (this.#commands = new Commands(
      log,
      logger,
      (runId, error) => table.setAside(runId, error),
      mayAct,
    ));
    const table: Table = (this.#table = new Table({
      commands,
      logger,
      unclaimedMs: alone ? 0 : leaseMs,
      onRunnable: () => this.#granter.grantSoon(),
      onUnleased: (row) => (this.#granter.permits.release(row), this.#relay.release(row)),
      onGone: (row) => family.onGone(row),
    }));
    const family = (this.#family = new Family(commands, table));
    const rowOf = (runId: string) => table.rows.get(runId);
    this.#relay = new Relay({ storage, logger, leaseMs, rowOf, grant: () => this.#granter.grant() });
    this.#granter = new Granter(table, family, this.#executors, this.#relay);
    this.#doubts = new Doubts(commands, table);
    this.#follower = new Follower({
      storage,
      log,
      logger,
      table,
      family,
      doubts: this.#doubts,
      onBatch: (admissions) => this.#granter.grant(admissions),
    });
  }

  async start(): Promise<void> {
    await this.follow();
    this.activate();
  }

  /** Builds the table and keeps it current, but acts on nothing. */
  async follow(): Promise<void> {
    await Promise.all([this.#follower.start(), this.#relay.names.load()]);
  }

  async catchUp(): Promise<void> {
    const { names } = this.#relay;
    const load = async () => void (this.#commands.closed || (await names.load()));
    await Promise.all([this.#follower.catchUp(), retrying(load, () => true)]);
  }

  activate(): void {
    this.#table.activate();
    this.#family.recover();
    if (!this.#options.alone) this.#completeAtMs = performance.now() + REATTACH_MS;
    this.#doubts.lookSoon();
    this.#relay.names.keepUp(() => [
      ...this.#relay.directory.namesOf(""),
      ...this.#attached().flatMap(({ offer }) => offer.tools.map(({ name }) => name)),
    ]);
    const open = (): void => this.#granter.open();
    // An executor may hold a grant that the log does not show yet. It gets the time to say so.
    if (this.#options.alone || this.#table.queue.isEmpty) open();
    else this.#opening = setTimeout(open, this.#options.leaseMs / 10);
  }

  get ended(): Promise<void> {
    return this.#follower.ended;
  }

  async close(): Promise<void> {
    const saves = this.#table.isActive && (this.#options.mayAct?.() ?? true);
    this.#granter.close();
    clearTimeout(this.#opening);
    this.#commands.closed = true;
    this.#table.close();
    for (const executor of this.#executors.values()) this.#forget(executor);
    await Promise.all([this.#relay.close(), this.#follower.close(saves)]);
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

  relay(peer: Peer<RelayResponse>): Peer<RelayRequest> {
    return this.#relay.links.attach(peer);
  }

  catalog({ tenant }: proto.CatalogRequest): Promise<proto.CatalogResponse> {
    const offers = this.#attached().map(({ offer }) => offer);
    const incompleteMs = Math.max(0, Math.ceil(this.#completeAtMs - performance.now()));
    return Promise.resolve({ offers, served: this.#relay.catalogOf(tenant), incompleteMs });
  }

  explain({ runId }: proto.ExplainRequest): Promise<proto.ExplainResponse> {
    return Promise.resolve({
      reason: queuedReasonOf(this.#table, runId, this.#attached(), this.#granter.permits, this.#relay),
    });
  }

  replay({ runId }: proto.ReplayRequest): Promise<proto.ReplayResponse> {
    this.#table.rows.get(runId)?.lease?.executor?.tell({ $case: "replay", value: runId });
    return Promise.resolve({});
  }

  async backlog({ atLeast }: proto.BacklogRequest): Promise<proto.BacklogResponse> {
    await this.#follower.reach(await this.#options.storage.heads());
    const counts = [...this.#table.census.queuedByTenant].filter(([, queued]) => queued >= atLeast);
    return { tenants: counts.map(([tenant, queued]) => ({ tenant, queued })) };
  }

  get load() {
    const { queue, census, aside } = this.#table;
    return { queue, census, aside: aside.size, executors: this.#attached().length };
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
    this.#granter.permits.release(row);
    if (permit) this.#granter.permits.adopt(row, permit);
    return true;
  }

  #hear(executor: Executor, note: NonNullable<proto.ExecutorNote["note"]>): void {
    if (note.$case === "hello") return;
    if (note.$case === "beat")
      return executor.tell({ $case: "echo", value: { beat: note.value, leaseMs: this.#options.leaseMs } });
    if (note.$case === "served") return note.value.note && this.#relay.hear(executor, note.value.note);
    if (note.$case === "offer") {
      executor.offer = note.value;
      this.#relay.names.note(note.value.tools.map(({ name }) => name));
      this.#granter.permits.setLimits([...this.#executors.values()].map(({ offer }) => offer));
      return this.#granter.grantSoon();
    }
    const lease = note.$case === "returnPermit" ? note.value : note.value.lease;
    assert(lease, `a ${note.$case} names its Lease`);
    const row = this.#table.rows.get(lease.runId);
    if (row?.lease?.executor !== executor || row.lease.attempt !== lease.attempt) return;
    if (note.$case === "returnPermit") this.#granter.permits.release(row);
    else if (note.$case === "askPermit") this.#granter.permit(executor, row, note.value);
    else if (note.value.reason === "declined") {
      this.#table.decline(row);
      void awaitNewerAncestor(this.#commands, this.#table, row);
    } else if (note.value.reason === "corrupt")
      this.#table.setAside(row.runId, new CorruptLog(`${executor.name} found the log corrupt.`));
    else this.#table.lose(row);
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
}
