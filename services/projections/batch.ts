import { decodeSummary } from "../../core/commit.js";
import { CorruptLog, NewerFormat } from "../../core/errors.js";
import { CommitSummary } from "../../gen/runnel/internal/v1/log.js";
import type { Database } from "../../platform/database/database.js";
import type { Logger } from "../../platform/logger.js";
import type { StoredCommit } from "../../platform/storage/storage.js";
import { Changes } from "./changes.js";

export type Transaction = Pick<Database, "query">;

/** A replica that froze inside a transaction would keep the checkpoint locked, so the server ends that session. */
const LOCK_CHECKPOINT = `set transaction isolation level read committed;
  set local idle_in_transaction_session_timeout = '5s';
  select positions from runnel_checkpoint for update`;

/** The first step of every transaction that writes the read models. Unset if they have been emptied. */
export async function lockCheckpoint(transaction: Transaction): Promise<number[] | undefined> {
  const [row] = await transaction.query<{ positions: string }>(LOCK_CHECKPOINT);
  return row && (JSON.parse(row.positions) as number[]);
}

interface Entry extends Omit<StoredCommit, "data"> {
  summary: ReturnType<typeof decodeSummary> | undefined;
  /** In place of the summary. The tenant is empty if it cannot be told. */
  newer: { format: number; tenant: string } | undefined;
}

/**
 * Commits on their way into the read models. From one of a newer format on, a Run is noted in `runnel_unread` and
 * left to a release that can read it, so that it holds up no other.
 */
export class Batch {
  readonly #entries: Entry[] = [];

  constructor(private readonly logger: Logger) {}

  get size(): number {
    return this.#entries.length;
  }

  add({ runId, stream, position, data }: StoredCommit): void {
    try {
      this.#entries.push({ runId, stream, position, summary: decodeSummary(runId, data), newer: undefined });
    } catch (error) {
      if (!(error instanceof NewerFormat)) return this.#leaveOut(runId, error);
      const { format, scope: { tenant = "" } = {} } = CommitSummary.decode(data);
      const newer = { format: Math.min(format, 2 ** 31 - 1), tenant: tenant.includes("\0") ? "" : tenant };
      this.#entries.push({ runId, stream, position, summary: undefined, newer });
    }
  }

  /** Those up to `checkpoint` are passed over, as another process has written them. */
  async write(transaction: Transaction, checkpoint: readonly number[] = []): Promise<void> {
    const unread = await this.#unreadIn(transaction);
    const changes = new Changes();
    const noted: object[] = [];
    for (const { runId, stream, position, summary, newer } of this.#entries) {
      if (position <= (checkpoint[stream] ?? 0) || unread.has(runId)) continue;
      if (newer) {
        unread.add(runId);
        noted.push({ run_id: runId, position, ...newer });
      }
      try {
        if (summary) changes.add(runId, summary);
      } catch (error) {
        this.#leaveOut(runId, error);
      }
    }
    await changes.write(transaction);
    if (noted.length === 0) return;
    await transaction.query(
      "insert into runnel_unread select * from json_populate_recordset(null::runnel_unread, $1::text::json)",
      [JSON.stringify(noted)],
    );
  }

  async #unreadIn(transaction: Transaction): Promise<Set<string>> {
    if ((await transaction.query("select 1 from runnel_unread limit 1")).length === 0) return new Set();
    const rows = await transaction.query<{ run_id: string }>(
      "select run_id from runnel_unread where run_id = any($1::text[])",
      [this.#entries.map(({ runId }) => runId)],
    );
    return new Set(rows.map(({ run_id }) => run_id));
  }

  #leaveOut(runId: string, error: unknown): void {
    if (!(error instanceof CorruptLog)) throw error;
    this.logger.error({ runId, err: error }, "a Commit is left out of the read models");
  }
}
