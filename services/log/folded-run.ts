import { decodeCommit, foldCommit, runErased } from "../../core/commit.js";
import { AccessDenied } from "../../core/errors.js";
import { tombstoneIn } from "../../core/remains.js";
import type { RunState } from "../../core/run/state.js";
import type { Reach } from "../../gen/runnel/internal/v1/log.js";
import type { StoredCommit } from "../../platform/storage/storage.js";

/** A prefix of one Run's log, folded. It only moves forward, so reads and appends may bring news in any order. */
export class FoldedRun {
  state: RunState | undefined;
  /** What is stored of it, blobs included. */
  bytes = 0;
  /** For each Commit, its last seq and its position in the stream. */
  readonly #seqs: number[] = [];
  readonly #positions: number[] = [];

  constructor(readonly runId: string) {}

  get position(): number {
    return this.#positions.at(-1) ?? 0;
  }

  /** `state` must be the one after the Commit at `position`, which follows one that has been folded. */
  advance(state: RunState, position: number, bytes: number): void {
    if (position <= this.position) return;
    this.bytes += bytes;
    this.state = state;
    this.#seqs.push(state.headSeq);
    this.#positions.push(position);
  }

  /** Checks the reach as soon as the owner is known, so that a stranger learns nothing else of the log. */
  fold(commits: readonly StoredCommit[], reach: Reach | undefined): void {
    try {
      this.#fold(commits, reach);
    } catch (error) {
      // A tombstone counts even behind what cannot be read.
      const last = commits.at(-1);
      const tombstone = last && tombstoneIn(last.data);
      if (!tombstone) throw error;
      if (reach) this.#checkOwner(reach, tombstone.tenant, tombstone.kept.threadId || this.runId);
      throw runErased(this.runId);
    }
  }

  #fold(commits: readonly StoredCommit[], reach: Reach | undefined): void {
    this.check(reach);
    for (const { position, data } of commits) {
      if (position <= this.position) continue;
      const commit = decodeCommit(this.runId, data);
      const bytes = commit.records.reduce((sum, { blob }) => sum + (blob?.bytes ?? 0), data.length);
      this.advance(foldCommit(this.state, commit), position, bytes);
      this.check(reach);
    }
  }

  check(reach: Reach | undefined): void {
    if (this.state && reach) this.#checkOwner(reach, this.state.scope.tenant, this.state.admission.threadId);
  }

  #checkOwner(reach: Reach, tenant: string, threadId: string): void {
    if (reach.tenant && reach.tenant !== tenant) throw new AccessDenied(`Run ${this.runId} belongs to another tenant.`);
    if (reach.threadId && reach.threadId !== threadId) {
      throw new AccessDenied(`Run ${this.runId} is outside this token's Thread.`);
    }
  }

  /** The position of the last Commit that holds nothing after `seq`. */
  positionAt(seq: number): number {
    let [low, high] = [0, this.#seqs.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#seqs[middle] ?? 0) <= seq) low = middle + 1;
      else high = middle;
    }
    return this.#positions[low - 1] ?? 0;
  }
}
