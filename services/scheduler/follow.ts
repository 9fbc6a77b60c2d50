import { decodeCommit, decodeHead } from "../../core/commit.js";
import { CorruptLog, RunErased, RunNotFound } from "../../core/errors.js";
import { tombstoneIn } from "../../core/remains.js";
import { admitted } from "../../core/run/evolve.js";
import { standingOf } from "../../core/run/standing.js";
import type { Logger } from "../../platform/logger.js";
import { readState } from "../../platform/read-log.js";
import { retrying } from "../../platform/retry.js";
import type { LogService } from "../../platform/rpc/services.js";
import type { Storage, StoredCommit } from "../../platform/storage/storage.js";
import { isUnreadable } from "./commands.js";
import type { Doubts } from "./doubts.js";
import type { Family } from "./family.js";
import { factsOf } from "./row.js";
import { loadSnapshot, saveSnapshot } from "./snapshot.js";
import type { Table } from "./table.js";

/** A restart reads at most this many Commits, or as many as the table has rows, which keeps saving cheap. */
const COMMITS_PER_SNAPSHOT = 50_000;

export interface FollowerOptions {
  storage: Storage;
  log: LogService;
  logger: Logger;
  table: Table;
  family: Family;
  doubts: Doubts;
  /** After each batch, with the Commits in it that admitted a Run, by its id. */
  onBatch(admissions: Map<string, Uint8Array>): void;
}

/** Keeps the table equal to the streams: a snapshot, and then the tail. */
export class Follower {
  readonly #stop = new AbortController();
  #checkpoint: number[] = [];
  #unsaved = 0;
  #saving = Promise.resolve();
  #tailing = Promise.resolve();
  #ended = false;
  readonly #waiting = new Set<() => void>();

  constructor(private readonly options: FollowerOptions) {}

  /** Resolves once the table has every Commit that was stored before the call. */
  async start(): Promise<void> {
    const { storage, table } = this.options;
    const [snapshot, heads] = await Promise.all([loadSnapshot(storage), storage.heads()]);
    this.#checkpoint = snapshot.checkpoint;
    for (const runId of snapshot.aside) table.aside.add(runId);
    for (const runId of snapshot.newer) table.newer.add(runId);
    for (const facts of snapshot.rows) table.add(facts);
    for (const runId of snapshot.doubted ?? []) this.options.doubts.add(runId);
    this.#tailing = storage.tail([...this.#checkpoint], (commits) => this.#take(commits), this.#stop.signal);
    const end = (): void => ((this.#ended = true), this.#waiting.forEach((look) => look()));
    this.#tailing.then(end, end);
    await this.reach(heads);
    for (const runId of snapshot.aside) void this.#reconsider(runId);
  }

  /** As `start`, for a table that has been following. It outlasts an outage, and ends early on `close`. */
  async catchUp(): Promise<void> {
    const { signal } = this.#stop;
    await this.reach(
      await retrying(
        async () => (signal.aborted ? [] : this.options.storage.heads()),
        () => true,
      ),
    );
  }

  /** Rejects if the table can no longer follow the streams. */
  get ended(): Promise<void> {
    return this.#tailing;
  }

  async close(save: boolean): Promise<void> {
    this.#stop.abort();
    await this.#tailing.catch(() => undefined);
    if (save && this.#unsaved > 0) this.#save();
    await this.#saving;
  }

  /** Ends early, and as the tail does, if that ends. */
  reach(heads: number[]): Promise<void> {
    return new Promise((resolve) => {
      const look = (): void => {
        const reached = heads.every((head, stream) => (this.#checkpoint[stream] ?? 0) >= head);
        if (!reached && !this.#ended) return;
        this.#waiting.delete(look);
        resolve(reached ? undefined : this.#tailing);
      };
      this.#waiting.add(look);
      look();
    });
  }

  #take(commits: StoredCommit[]): void {
    const { table } = this.options;
    const admissions = new Map<string, Uint8Array>();
    for (const { runId, stream, position, data } of commits) {
      this.#checkpoint[stream] = position;
      if (table.aside.has(runId)) {
        if (tombstoneIn(data) && table.aside.delete(runId)) table.unblockAfter(runId);
        continue;
      }
      try {
        if (this.#apply(runId, data)) admissions.set(runId, data);
        else admissions.delete(runId);
      } catch (error) {
        if (error instanceof RunErased) continue;
        if (!isUnreadable(error)) throw error;
        table.setAside(runId, error);
      }
    }
    this.options.onBatch(admissions);
    this.#unsaved += commits.length;
    // Two that saved at once would leave one snapshot behind for ever.
    if (table.isActive && this.#unsaved >= Math.max(COMMITS_PER_SNAPSHOT, table.rows.size)) this.#save();
    for (const look of this.#waiting) look();
  }

  /** Tells whether the Commit admitted the Run. */
  #apply(runId: string, data: Uint8Array): boolean {
    const { table } = this.options;
    const row = table.rows.get(runId);
    if (!row) {
      const { scope, records, standing } = decodeCommit(runId, data);
      if (records[0]?.seq !== 1) return false;
      const state = admitted(runId, scope, records[0]);
      const facts = factsOf(state, standing);
      // The Runs just before it may have been stopped while an earlier one goes on.
      facts.predecessor = state.admission.ancestors.find((id) => table.blocks(id)) ?? facts.predecessor;
      table.add(facts);
      return true;
    }
    const { attempt, standing } = decodeHead(runId, data);
    this.options.doubts.onCommit(runId, row.standing, attempt, standing);
    if (standing.headSeq <= row.standing.headSeq && !standing.erased) return false;
    if (attempt === 0) row.lease?.executor?.tell({ $case: "changed", value: runId });
    if (table.isActive) this.options.family.onCommit(row, standing, data);
    table.update(row, standing);
    return false;
  }

  /** An earlier release may have set aside what this one can read. */
  async #reconsider(runId: string): Promise<void> {
    const { log, logger, table } = this.options;
    try {
      const state = await retrying(
        () => readState(log, { runId, reach: undefined }),
        () => !this.#stop.signal.aborted,
      );
      table.aside.delete(runId);
      table.add(factsOf(state, standingOf(state)));
      table.unblockAfter(runId);
    } catch (error) {
      if (error instanceof RunNotFound || error instanceof CorruptLog) table.unblockAfter(runId);
      if (error instanceof RunNotFound) table.aside.delete(runId);
      else logger.warn({ runId, err: error }, "a Run stays set aside");
    }
  }

  #save(): void {
    const { storage, logger, table } = this.options;
    const rows = [...table.rows.values()].map(
      ({ runId, tenant, predecessor, lineage, priority, needs, standing, budget }) => ({
        runId,
        tenant,
        predecessor,
        lineage,
        priority,
        needs,
        standing,
        budget,
      }),
    );
    const snapshot = {
      checkpoint: [...this.#checkpoint],
      rows,
      aside: [...table.aside],
      newer: [...table.newer],
      doubted: this.options.doubts.runIds,
    };
    this.#unsaved = 0;
    this.#saving = this.#saving
      .then(() => saveSnapshot(storage, snapshot))
      .catch((error: unknown) => logger.warn({ err: error }, "the scheduler's snapshot was not saved"));
  }
}
