import { isoTime } from "../../core/views/time.js";
import type { Needs } from "../../gen/runnel/v1/record.js";
import type { Executor } from "./executor.js";
import type { Permits } from "./permits.js";
import type { Relay } from "./served/relay.js";
import type { Table } from "./table.js";

export function queuedReasonOf(
  table: Table,
  runId: string,
  executors: Executor[],
  permits: Permits,
  relay: Relay,
): string {
  const row = table.rows.get(runId);
  if (table.aside.has(runId)) return "The scheduler cannot read its log, and has set it aside.";
  if (!row || row.lease) return "It is about to start.";
  if (table.newer.has(row.predecessor))
    return `It continues Run ${row.predecessor}, which only a newer release can read.`;
  if (table.isBlocked(row)) return `It continues Run ${row.predecessor}, which has not settled.`;
  if (row.standing.retryTimeMs > Date.now()) {
    return `A model call failed, and is tried again at ${isoTime(row.standing.retryTimeMs)}.`;
  }
  const wantsOf = ({ models, tools, mcpServers }: Needs): string[] => [
    ...models.map((name) => `the model ${name}`),
    ...mcpServers.map((name) => `the MCP server ${name}`),
    ...tools.filter((name) => !relay.directory.definitionOf(row.tenant, name)).map((name) => `the tool ${name}`),
  ];
  const [nearest] = executors.map((executor) => wantsOf(executor.lacks(row.needs))).sort((a, b) => a.length - b.length);
  if (!nearest) return "No executor is attached.";
  if (nearest.length > 0)
    return `No executor serves all that it needs, with the tool servers that are connected. The nearest lacks ${nearest.join(", ")}.`;
  if (row.wantedTool && !relay.placer.hasRoom(row, row.wantedTool))
    return `Every server of the tool ${row.wantedTool} is full.`;
  if (!permits.hasRoom(row.standing.nextModel)) return `The model ${row.standing.nextModel} is at its limit.`;
  return "Every executor that can take it is full.";
}
