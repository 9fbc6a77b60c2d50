import { randomUUID } from "node:crypto";
import { ConfigError, Unavailable } from "../../core/errors.js";
import type { Database } from "../../platform/database/database.js";
import { migrate } from "../../platform/database/migrate.js";
import type { Logger } from "../../platform/logger.js";
import type { Storage, StoredCommit } from "../../platform/storage/storage.js";
import { Wakeup } from "../../platform/wakeup.js";
import { Batch, lockCheckpoint } from "./batch.js";
import { MIGRATIONS } from "./migrations.js";

/** How long changes gather when no reader is waiting for them. */
const GATHER_MS = 500;
/** Commits in one transaction. The tail waits while this many are unwritten. */
const BATCH_COMMITS_MAX = 20_000;

export interface ProjectorOptions {
  storage: Storage;
  database: Database;
  logger: Logger;
  /** Whether a reader is waiting for the checkpoint to move. */
  isAwaited(): boolean;
  onCheckpoint(positions: readonly number[]): void;
}

/**
 * Writes the streams into the database from its checkpoint on, until it is stopped or something fails. Any number may
 * run at once: they take turns at the checkpoint's row, and each passes over what another has written.
 */
export class Projector {
  readonly wakeup = new Wakeup();
  readonly #written = new Wakeup();
  #batch: Batch;
  #read: number[] = [];
  #gathering: NodeJS.Timeout | undefined;

  constructor(private readonly options: ProjectorOptions) {
    this.#batch = new Batch(options.logger);
  }

  async run(signal: AbortSignal): Promise<void> {
    let checkpoint = JSON.parse(await openReadModels(this.options.storage, this.options.database)) as number[];
    this.#read = [...checkpoint];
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

  async #take(commits: StoredCommit[], stop: AbortSignal): Promise<void> {
    for (const commit of commits) {
      this.#batch.add(commit);
      this.#read[commit.stream] = commit.position;
    }
    if (this.options.isAwaited() || this.#batch.size >= BATCH_COMMITS_MAX) this.wakeup.ring();
    else this.#gathering ??= setTimeout(this.wakeup.ring, GATHER_MS);
    while (this.#batch.size >= BATCH_COMMITS_MAX && !stop.aborted) await this.#written.wait();
  }

  /** `checkpoint` is as this process last saw it. Gives the new one. */
  async #write(checkpoint: number[]): Promise<number[]> {
    clearTimeout(this.#gathering);
    this.#gathering = undefined;
    const [read, batch] = [[...this.#read], this.#batch];
    this.#batch = new Batch(this.options.logger);
    this.#written.ring();
    if (!isPast(read, checkpoint)) return checkpoint;
    const reached = await this.options.database.transaction(async (transaction) => {
      const stored = await lockCheckpoint(transaction);
      if (!stored || isPast(checkpoint, stored)) throw new Unavailable("The read models are being built again.");
      if (!isPast(read, stored)) return stored;
      const positions = read.map((position, stream) => Math.max(position, stored[stream] ?? 0));
      await transaction.query("update runnel_checkpoint set positions = $1", [JSON.stringify(positions)]);
      await batch.write(transaction, stored);
      return positions;
    });
    this.options.onCheckpoint(reached);
    return reached;
  }
}

/** Makes or migrates the tables, and gives the checkpoint. */
export async function openReadModels(storage: Storage, database: Database): Promise<string> {
  await migrate(database, MIGRATIONS);
  const deployment = Buffer.from(await storage.create("deployment.id", Buffer.from(randomUUID()))).toString();
  const start = JSON.stringify(Array<number>(storage.streams).fill(0));
  await database.query("insert into runnel_checkpoint (deployment, positions) values ($1, $2) on conflict do nothing", [
    deployment,
    start,
  ]);
  const [row] = await database.query<{ deployment: string; positions: string }>("select * from runnel_checkpoint");
  if (row?.deployment !== deployment) {
    throw new ConfigError(
      "The database holds the read models of another JetStream. Use an empty one, or drop its runnel_* tables.",
    );
  }
  return row.positions;
}

export const isPast = (positions: number[], others: number[]): boolean =>
  positions.some((position, stream) => position > (others[stream] ?? 0));
