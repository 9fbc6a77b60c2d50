import { Unavailable } from "../../core/errors.js";
import type { Database } from "../../platform/database/database.js";
import type { Logger } from "../../platform/logger.js";
import type { Storage, StoredCommit } from "../../platform/storage/storage.js";
import { Batch, type Transaction } from "./batch.js";
import { isPast, openReadModels } from "./projector.js";

const TABLES = ["runnel_runs", "runnel_erased", "runnel_unread"];
const each = (statement: (table: string) => string): string => TABLES.map(statement).join("; ");

/**
 * Builds the read models anew from the logs, and gives how many Runs they hold. It is one transaction on tables of
 * its own, so running projections answer from the old rows until the end and then go on from the new checkpoint.
 */
export async function rebuild(storage: Storage, database: Database, logger: Logger): Promise<number> {
  await openReadModels(storage, database);
  const positions = Array<number>(storage.streams).fill(0);

  async function write(transaction: Transaction, commits: StoredCommit[]): Promise<void> {
    const batch = new Batch(logger);
    for (const commit of commits) {
      positions[commit.stream] = commit.position;
      batch.add(commit);
    }
    await batch.write(transaction);
  }

  async function catchUp(transaction: Transaction): Promise<void> {
    const heads = await storage.heads();
    if (!isPast(heads, positions)) return;
    const reached = new AbortController();
    const take = async (commits: StoredCommit[]): Promise<void> => {
      await write(transaction, commits);
      if (!isPast(heads, positions)) reached.abort();
    };
    await storage.tail([...positions], take, reached.signal);
    if (!reached.signal.aborted) throw new Unavailable("The storage was closed during the rebuild.");
  }

  return database.transaction(async (transaction) => {
    await transaction.query("set transaction isolation level read committed");
    // A temporary table hides the real one of its name, from this connection alone.
    await transaction.query(each((table) => `create temp table ${table} (like ${table} including all) on commit drop`));
    // The second pass leaves little for the last, which holds up the running projections.
    await catchUp(transaction);
    await catchUp(transaction);
    await transaction.query("set local idle_in_transaction_session_timeout = '60s'");
    await transaction.query("select from runnel_checkpoint for update");
    await catchUp(transaction);
    await transaction.query(each((table) => `alter table pg_temp.${table} rename to new_${table}`));
    await transaction.query(each((table) => `delete from ${table}; insert into ${table} select * from new_${table}`));
    await transaction.query("update runnel_checkpoint set positions = $1", [JSON.stringify(positions)]);
    const [row] = await transaction.query<{ runs: number }>("select count(*) as runs from runnel_runs");
    return row?.runs ?? 0;
  });
}
