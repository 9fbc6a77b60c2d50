import { AssertionError } from "node:assert";
import { LRUCache } from "lru-cache";
import { decodeCommit, type WholeCommit } from "../../../core/commit.js";
import { CorruptLog, RunErased } from "../../../core/errors.js";
import { MIB } from "../../../core/limits.js";
import { SpanFold, type SpanChange } from "../../../core/trace/span-fold.js";
import { Record } from "../../../gen/runnel/v1/record.js";
import type { Logger } from "../../../platform/logger.js";
import type { RunAddress, Storage, StoredCommit } from "../../../platform/storage/storage.js";

/** Some 30,000 ordinary Runs. One that has dropped out, as after a long Wait, costs one read of its log. */
const CACHE_BYTES_MAX = 128 * MIB;
const ENTRY_BYTES = 2048;

export interface OpenRunsOptions {
  storage: Storage;
  logger: Logger;
  /** Unset if content is not wanted. */
  readBlob: ((run: RunAddress, hash: string) => Promise<Uint8Array>) | undefined;
  /** A tree whose root was admitted up to these positions is left out. */
  since: readonly number[];
}

interface OpenRun {
  /** Unset for a Run that is left out. */
  fold: SpanFold | undefined;
  /** What the fold held when it was last measured, and how much it has been given since. */
  measured: number;
  added: number;
}

/** Turns the tail of all logs into changes of spans. */
export class OpenRuns {
  readonly #runs = new LRUCache<string, OpenRun>({ maxSize: CACHE_BYTES_MAX });

  constructor(private readonly options: OpenRunsOptions) {}

  /** `bytes` is how much was read for these changes. */
  async take(stored: StoredCommit): Promise<{ changes: SpanChange[]; bytes: number }> {
    const { runId } = stored;
    try {
      const commit = decodeCommit(runId, stored.data);
      const run =
        commit.records[0]?.seq === 1
          ? await this.#admit(commit, stored)
          : (this.#runs.get(runId) ?? (await this.#recall(runId, stored)));
      const taken = await this.#fold(run, commit, stored);
      if (commit.standing.lifecycle === "settled") this.#runs.delete(runId);
      else this.#keep(runId, run);
      return taken;
    } catch (error) {
      if (error instanceof RunErased) {
        this.#runs.delete(runId);
        return { changes: [], bytes: 0 };
      }
      // A newer format is not passed over: the checkpoint stays before it, for a newer process.
      if (!(error instanceof CorruptLog || error instanceof AssertionError)) throw error;
      this.options.logger.error({ runId, err: error }, "the rest of a Run is left out of the export");
      this.#keep(runId, leftOut());
      return { changes: [], bytes: 0 };
    }
  }

  /** A tree lies in one stream, so a parent's Wait has come before anything of its child. */
  async #admit({ runId, scope, records: [first] }: WholeCommit, now: StoredCommit): Promise<OpenRun> {
    const parentId = first?.body?.$case === "runAdmitted" ? first.body.value.lineage.at(-1) : undefined;
    if (!parentId) return { ...leftOut(), fold: new SpanFold(runId, scope) };
    const parent = this.#runs.get(parentId) ?? (await this.#recall(parentId, now));
    const place = parent.fold?.children.get(runId);
    return { ...leftOut(), fold: place && new SpanFold(runId, scope, place) };
  }

  /** Folds a Run's log again, up to where the tail is. */
  async #recall(runId: string, now: StoredCommit): Promise<OpenRun> {
    const { storage, since } = this.options;
    let run: OpenRun | undefined;
    for (let after = 0, more = true; more && (!run || run.fold);) {
      const page = await storage.read(runId, after);
      const before = page.commits.filter(({ position }) => position < now.position);
      more = page.more && before.length === page.commits.length;
      for (const stored of before) {
        const commit = decodeCommit(runId, stored.data);
        run ??= stored.position <= (since[stored.stream] ?? 0) ? leftOut() : await this.#admit(commit, now);
        await this.#fold(run, commit, stored);
        after = stored.position;
      }
    }
    return this.#keep(runId, run ?? leftOut());
  }

  async #fold(run: OpenRun, { runId, scope, records }: WholeCommit, { data }: StoredCommit) {
    const { readBlob } = this.options;
    const changes: SpanChange[] = [];
    if (!run.fold) return { changes, bytes: 0 };
    let bytes = data.length;
    for (let record of records) {
      if (record.blob && readBlob) {
        bytes += record.blob.bytes;
        record = Record.decode(await readBlob({ tenant: scope.tenant, runId }, record.blob.hash));
      }
      changes.push(...run.fold.add(record));
    }
    run.added += bytes;
    return { changes, bytes };
  }

  #keep(runId: string, run: OpenRun): OpenRun {
    // Measuring only when it may have doubled keeps the work linear.
    if (run.fold && run.added > run.measured) [run.measured, run.added] = [run.fold.bytes(), 0];
    // The cache takes no new size for a value that it has. A Run too large for it would be read again for each Commit.
    this.#runs.delete(runId);
    this.#runs.set(runId, run, { size: Math.min(ENTRY_BYTES + run.measured + run.added, CACHE_BYTES_MAX / 8) });
    return run;
  }
}

const leftOut = (): OpenRun => ({ fold: undefined, measured: 0, added: 0 });
