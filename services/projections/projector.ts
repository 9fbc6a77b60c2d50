import { randomUUID } from "node:crypto";
import { decodeSummary } from "../../core/commit.js";
import { ConfigError, CorruptLog, Unavailable } from "../../core/errors.js";
import type { Database } from "../../platform/database/database.js";
import { migrate } from "../../platform/database/migrate.js";
import type { Logger } from "../../platform/logger.js";
import type { Storage, StoredCommit } from "../../platform/storage/storage.js";
import { Wakeup } from "../../platform/wakeup.js";
import { Changes } from "./changes.js";
import { MIGRATIONS } from "./migrations.js";

/** How long changes gather when no reader is waiting for them. */
const GATHER_MS = 500;
/** Runs in one transaction. The tail waits while this many are unwritten. */
const BATCH_RUNS_MAX = 5000;

export interface ProjectorOptions {
  storage: Storage;
  database: Database;
  logger: Logger;
  /** Whether a reader is waiting for the checkpoint to move. */
  isAwaited(): boolean;
  onCheckpoint(positions: readonly number[]): void;
}

/** Writes the streams into the database from its checkpoint on, until it is stopped or something fails. */
export class Projector {
  readonly wakeup = new Wakeup();
  readonly #written = new Wakeup();
  #changes = new Changes();
  #read: number[] = [];
  #gathering: NodeJS.Timeout | undefined;

  constructor(private readonly options: ProjectorOptions) {}

  async run(signal: AbortSignal): Promise<void> {
    let checkpoint = await this.#open();
    this.#read = JSON.parse(checkpoint) as number[];
    this.options.onCheckpoint([...this.#read]);

    const failed = new AbortController();
    const stop = AbortSignal.any([signal, failed.signal]);
    stop.addEventListener("abort", () => (this.wakeup.ring(), this.#written.ring()));
    const tailing = this.options.storage
      .tail([...this.#read], (commits) => this.#take(commits, stop), stop)
      .catch((error: unknown) => failed.abort(error));
    try {
      while (!stop.aborted) {
        await this.wakeup.wait();
        checkpoint = await this.#write(checkpoint);
      }
      failed.signal.throwIfAborted();
    } finally {
      failed.abort();
      clearTimeout(this.#gathering);
      await tailing;
    }
  }

  async #open(): Promise<string> {
    const { storage, database } = this.options;
    await migrate(database, MIGRATIONS);
    const deployment = Buffer.from(await storage.create("deployment.id", Buffer.from(randomUUID()))).toString();
    const start = JSON.stringify(Array<number>(storage.streams).fill(0));
    await database.query(
      "insert into runnel_checkpoint (deployment, positions) values ($1, $2) on conflict do nothing",
      [deployment, start],
    );
    const [row] = await database.query<{ deployment: string; positions: string }>("select * from runnel_checkpoint");
    if (row?.deployment !== deployment) {
      throw new ConfigError(
        "The database holds the read models of another JetStream. Use an empty one, or drop its runnel_* tables.",
      );
    }
    return row.positions;
  }

  async #take(commits: StoredCommit[], stop: AbortSignal): Promise<void> {
    for (const { runId, stream, position, data } of commits) {
      try {
        this.#changes.add(runId, decodeSummary(runId, data));
      } catch (error) {
        // A newer format is not passed over: the checkpoint stays before it, for a newer process.
        if (!(error instanceof CorruptLog)) throw error;
        this.options.logger.error({ runId, err: error }, "a Commit is left out of the read models");
      }
      this.#read[stream] = position;
    }
    if (this.options.isAwaited() || this.#changes.size >= BATCH_RUNS_MAX) this.wakeup.ring();
    else this.#gathering ??= setTimeout(this.wakeup.ring, GATHER_MS);
    while (this.#changes.size >= BATCH_RUNS_MAX && !stop.aborted) await this.#written.wait();
  }

  async #write(checkpoint: string): Promise<string> {
    clearTimeout(this.#gathering);
    this.#gathering = undefined;
    const read = [...this.#read];
    const positions = JSON.stringify(read);
    if (positions === checkpoint) return checkpoint;
    const changes = this.#changes;
    this.#changes = new Changes();
    this.#written.ring();
    await this.options.database.transaction(async (transaction) => {
      const moved = await transaction.query(
        "update runnel_checkpoint set positions = $1 where positions = $2 returning 1",
        [positions, checkpoint],
      );
      if (moved.length === 0) throw new Unavailable("Another process moved the read models' checkpoint.");
      await changes.write(transaction);
    });
    this.options.onCheckpoint(read);
    return positions;
  }
}
