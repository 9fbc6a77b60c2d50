import { readState, type Target } from "../../platform/read-log.js";
import type { Commands } from "./commands.js";
import type { Row } from "./row.js";
import type { Table } from "./table.js";

/**
 * An executor declines a Run whose history is of a newer format. A row names only the nearest Run that it waits for,
 * so any other that has been set aside is looked for in the logs.
 */
export async function awaitNewerAncestor(commands: Commands, table: Table, row: Row): Promise<void> {
  if (row.predecessor === "" || table.newer.size === 0 || table.isBlocked(row)) return;
  for (let runId: string | undefined = row.runId; runId;) {
    const target: Target = { runId, reach: undefined };
    // The executor has said what is wrong with a log that cannot be read, and is asked again.
    const state = await commands.retrying(() => readState(commands.log, target)).catch(() => undefined);
    const ancestors: readonly string[] = state?.admission.ancestors ?? [];
    const newer = ancestors.find((id) => table.newer.has(id));
    if (newer) return table.block(row, newer);
    runId = ancestors.at(-1);
  }
}
