import assert from "node:assert";
import { RunnelError, Unavailable } from "../../core/errors.js";
import type {
  CatchUpResponse,
  ListRequest,
  ListResponse,
  TombstonesRequest,
  TombstonesResponse,
  UsageRequest,
  UsageResponse,
} from "../../gen/runnel/internal/v1/projections.js";
import type { Database } from "../../platform/database/database.js";
import type { Logger } from "../../platform/logger.js";
import { backoffMs, pause } from "../../platform/retry.js";
import type { ProjectionsService } from "../../platform/rpc/services.js";
import type { Storage } from "../../platform/storage/storage.js";
import { listRuns } from "./list.js";
import { isPast, Projector } from "./projector.js";
import { dueTombstones } from "./tombstones.js";
import { readUnread } from "./unread.js";
import { sumUsage } from "./usage.js";

export interface ProjectionsOptions {
  storage: Storage;
  logger: Logger;
  /** Called by `start`, or else by the first query. */
  openDatabase(): Promise<Database>;
  /** The database is in memory, so it holds nothing until it is opened. */
  volatile?: boolean;
}

/** How long a reader waits for the read models to catch up before it is told that they have not. */
const CATCH_UP_MS_MAX = 10_000;

interface Reader {
  heads: number[];
  settle(error?: Error): void;
}

/** Runs never wait for this service, and its answers are never older than the call. */
export class Projections implements ProjectionsService {
  readonly #readers = new Set<Reader>();
  readonly #closing = new AbortController();
  #restart = new AbortController();
  #database: Promise<Database> | undefined;
  #projecting: Promise<void> | undefined;
  #projector: Projector | undefined;
  #checkpoint: readonly number[] | undefined;
  /** The last checkpoint that was known, kept while the database is down. */
  #reached: readonly number[] | undefined;

  constructor(private readonly options: ProjectionsOptions) {}

  start(): void {
    this.#projecting ??= this.#project();
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#projecting;
    this.#fail(new Unavailable("The read models are shutting down."));
    await this.#database?.then((database) => database.close());
  }

  get isUp(): boolean {
    return this.#checkpoint !== undefined;
  }

  /** In Commits. Unknown until the database has answered once. */
  async lag(): Promise<number | undefined> {
    const heads = await this.options.storage.heads();
    const reached = this.#reached;
    return reached && heads.reduce((sum, head, stream) => sum + Math.max(0, head - (reached[stream] ?? 0)), 0);
  }

  list(request: ListRequest): Promise<ListResponse> {
    return this.#queryWhole(request.tenant, (database) => listRuns(database, request));
  }

  usage(request: UsageRequest): Promise<UsageResponse> {
    return this.#queryWhole(request.tenant, (database) => sumUsage(database, request));
  }

  async catchUp(): Promise<CatchUpResponse> {
    if (this.#database || !this.options.volatile) await this.#query(() => Promise.resolve());
    return {};
  }

  tombstones(request: TombstonesRequest): Promise<TombstonesResponse> {
    return this.#queryWhole("", (database) => dueTombstones(database, request));
  }

  /** For an answer that would be wrong without each Run of the tenant, or of every tenant for an empty one. */
  #queryWhole<Result>(tenant: string, query: (database: Database) => Promise<Result>): Promise<Result> {
    const { storage, logger } = this.options;
    return this.#query((database) => readUnread(storage, database, logger, tenant).then(() => query(database)));
  }

  async #query<Result>(query: (database: Database) => Promise<Result>): Promise<Result> {
    this.start();
    const [database, heads] = await Promise.all([this.#open(), this.options.storage.heads()]);
    await this.#reach(heads);
    try {
      // The database may have been emptied, and another replica may be part of the way through filling it.
      const [row] = await database.query<{ positions: string }>("select positions from runnel_checkpoint");
      assert(row && !isPast(heads, JSON.parse(row.positions) as number[]), "the checkpoint has gone back");
      return await query(database);
    } catch (cause) {
      if (cause instanceof RunnelError) throw cause;
      // Such as a database that was dropped: starting again rebuilds it.
      this.options.logger.error({ err: cause }, "a query of the read models failed");
      this.#checkpoint = undefined;
      this.#restart.abort();
      throw new Unavailable("The read models cannot be queried.", {}, { cause });
    }
  }

  #open(): Promise<Database> {
    return (this.#database ??= this.options.openDatabase().catch((error: unknown) => {
      this.#database = undefined;
      throw error;
    }));
  }

  #hasReached(heads: number[]): boolean {
    return heads.every((head, stream) => (this.#checkpoint?.[stream] ?? -1) >= head);
  }

  async #reach(heads: number[]): Promise<void> {
    if (this.#hasReached(heads)) return;
    await new Promise<void>((resolve, reject) => {
      const reader: Reader = {
        heads,
        settle: (error) => {
          clearTimeout(timer);
          this.#readers.delete(reader);
          if (error) reject(error);
          else resolve();
        },
      };
      const timer = setTimeout(
        () => reader.settle(new Unavailable("The read models are still catching up with the logs.")),
        CATCH_UP_MS_MAX,
      );
      this.#readers.add(reader);
      this.#projector?.wakeup.ring();
    });
  }

  #fail(error: Error): void {
    for (const reader of this.#readers) reader.settle(error);
  }

  async #project(): Promise<void> {
    const { storage, logger } = this.options;
    for (let failures = 0; !this.#closing.signal.aborted;) {
      this.#restart = new AbortController();
      try {
        this.#projector = new Projector({
          storage,
          logger,
          database: await this.#open(),
          isAwaited: () => this.#readers.size > 0,
          onCheckpoint: (positions) => {
            if (this.#checkpoint) failures = 0;
            this.#checkpoint = this.#reached = positions;
            for (const reader of this.#readers) if (this.#hasReached(reader.heads)) reader.settle();
          },
        });
        await this.#projector.run(AbortSignal.any([this.#closing.signal, this.#restart.signal]));
      } catch (cause) {
        if (failures === 0)
          logger.error({ err: cause }, "the read models have stopped, and will catch up when they can");
        this.#checkpoint = undefined;
        this.#fail(
          cause instanceof RunnelError ? cause : new Unavailable("The read models cannot be written.", {}, { cause }),
        );
        await pause(backoffMs(failures++), this.#closing.signal);
      }
    }
  }
}
