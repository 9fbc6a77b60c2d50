import { RunErased, RunNotFound } from "../../core/errors.js";
import type { Standing } from "../../gen/runnel/v1/record.js";
import { readState } from "../../platform/read-log.js";
import type { Commands } from "./commands.js";
import type { Table } from "./table.js";

/** Most commands are followed sooner than this by an executor's Commit, which makes the read needless. */
const WAIT_MS = 1000;
const READS_AT_ONCE = 32;

/**
 * Runs whose last Commit is not their holder's, and so may never be folded by anyone. If one is corrupt, its parent
 * and its successors would wait for as long as it claims to. So the log service is asked to fold it.
 */
export class Doubts {
  #fresh = new Set<string>();
  #due = new Set<string>();
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly commands: Commands,
    private readonly table: Table,
  ) {}

  get runIds(): string[] {
    return [...this.#due, ...this.#fresh];
  }

  /** `before` is the Run's standing until this Commit. */
  onCommit(runId: string, before: Standing, attempt: number, { headSeq, lifecycle }: Standing): void {
    const follows = headSeq > before.headSeq;
    const isHolders = attempt === before.attempt + (before.held ? 0 : 1);
    if (!follows || !(isHolders || lifecycle === "settled")) return this.add(runId);
    this.#fresh.delete(runId);
    this.#due.delete(runId);
  }

  add(runId: string): void {
    this.#fresh.add(runId);
    this.lookSoon();
  }

  lookSoon(): void {
    if (this.#timer || !this.table.isActive || this.#fresh.size + this.#due.size === 0) return;
    this.#timer = setTimeout(() => void this.#look(), WAIT_MS).unref();
  }

  async #look(): Promise<void> {
    const due = this.#due.values();
    const lane = async (): Promise<void> => {
      for (const runId of due) if (this.table.isActive) await this.#read(runId);
    };
    await Promise.all(Array.from({ length: READS_AT_ONCE }, lane));
    if (!this.table.isActive) return;
    [this.#due, this.#fresh, this.#timer] = [this.#fresh, new Set(), undefined];
    this.lookSoon();
  }

  async #read(runId: string): Promise<void> {
    const { commands, table } = this;
    try {
      if (table.rows.has(runId)) await commands.retrying(() => readState(commands.log, { runId, reach: undefined }));
    } catch (error) {
      if (!(error instanceof RunErased || error instanceof RunNotFound)) commands.failed(runId, error);
    }
  }
}
