import { LRUCache } from "lru-cache";
import { MIB } from "../../core/limits.js";
import type { History } from "./history.js";
import type { RunCopy } from "./run-copy.js";

export interface Loaded {
  run: RunCopy;
  history: History | undefined;
}

/** A shorter log is read again in about the time that it takes to ask for it. */
const RECORDS_MIN = 100;

/**
 * The folds of long Runs that parked a moment ago. A workflow wakes for each of its children, and reading its whole
 * log each time would make the work grow with the square of the items.
 */
export class WarmRuns {
  readonly #runs = new LRUCache<string, Loaded>({
    max: 1000,
    maxSize: 512 * MIB,
    sizeCalculation: ({ run }) => run.bytes,
    ttl: 2 * 60 * 1000,
    ttlAutopurge: true,
  });

  keep(loaded: Loaded): void {
    const { run } = loaded;
    if (!run.isRead || run.state.settlement || run.state.headSeq < RECORDS_MIN) return;
    // An earlier Run may be erased before this one wakes.
    this.#runs.set(run.runId, loaded.history?.historyRuns ? { run, history: undefined } : loaded);
  }

  take(runId: string): Loaded | undefined {
    const loaded = this.#runs.get(runId);
    this.#runs.delete(runId);
    return loaded;
  }

  clear(): void {
    this.#runs.clear();
  }
}
