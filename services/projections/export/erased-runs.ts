import { decodeHead } from "../../../core/commit.js";
import type { Storage, StoredCommit } from "../../../platform/storage/storage.js";

/**
 * The erased Runs of which an exporter may still hold something. It has a tail of its own, since the exporter's
 * stands still while the destination is down.
 */
export class ErasedRuns {
  readonly #tombstones = new Map<string, { stream: number; position: number }>();

  has(runId: string): boolean {
    return this.#tombstones.has(runId);
  }

  follow(storage: Storage, heads: readonly number[], signal: AbortSignal): Promise<void> {
    return storage.tail(heads, (commits) => commits.forEach((commit) => this.#note(commit)), signal);
  }

  /** All up to these positions has left the exporter. */
  forget(positions: readonly number[]): void {
    for (const [runId, { stream, position }] of this.#tombstones)
      if (position <= (positions[stream] ?? 0)) this.#tombstones.delete(runId);
  }

  #note({ runId, stream, position, data }: StoredCommit): void {
    try {
      if (decodeHead(runId, data).standing.erased) this.#tombstones.set(runId, { stream, position });
    } catch {
      // The exporter's own tail reports what cannot be read.
    }
  }
}
