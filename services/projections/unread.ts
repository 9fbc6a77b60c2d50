import { FORMAT } from "../../core/commit.js";
import { NewerFormat } from "../../core/errors.js";
import type { Database } from "../../platform/database/database.js";
import type { Logger } from "../../platform/logger.js";
import type { Storage } from "../../platform/storage/storage.js";
import { Batch, lockCheckpoint } from "./batch.js";

const RUNS_AT_ONCE = 32;

interface Unread {
  run_id: string;
  position: number;
  format: number;
}

/**
 * Brings in the tenant's Runs that an older release could not read, or every tenant's for an empty one. Throws if
 * this release cannot read one either, since an answer without it would be wrong.
 */
export async function readUnread(storage: Storage, database: Database, logger: Logger, tenant: string): Promise<void> {
  for (;;) {
    const runs = await database.query<Unread>(
      `select * from runnel_unread where $1 = '' or tenant in ($1, '') order by format desc limit ${RUNS_AT_ONCE}`,
      [tenant],
    );
    const [newest] = runs;
    if (!newest) return;
    if (newest.format > FORMAT) {
      throw new NewerFormat(
        `A Run has a Commit of format ${newest.format}, and this release of the read models reads up to ${FORMAT}.`,
      );
    }
    await database.transaction(async (transaction) => {
      const checkpoint = (await lockCheckpoint(transaction)) ?? [];
      // Another replica may have been first.
      const ours = await transaction.query<Unread>(
        "delete from runnel_unread where run_id = any($1::text[]) returning *",
        [runs.map(({ run_id }) => run_id)],
      );
      const batch = new Batch(logger);
      await Promise.all(ours.map((run) => addRest(storage, batch, run, checkpoint)));
      await batch.write(transaction);
    });
  }
}

/** What lies past the checkpoint is still to come on the tail. */
async function addRest(storage: Storage, batch: Batch, { run_id, position }: Unread, checkpoint: number[]) {
  for (let after = position - 1, more = true; more;) {
    const page = await storage.read(run_id, after);
    for (const commit of page.commits) if (commit.position <= (checkpoint[commit.stream] ?? 0)) batch.add(commit);
    after = page.commits.at(-1)?.position ?? after;
    more = page.more;
  }
}
