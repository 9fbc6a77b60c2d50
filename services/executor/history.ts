import { Conversation } from "../../core/conversation.js";
import { RUN_BYTES_MAX } from "../../core/limits.js";
import { sizeOf } from "../../core/run/record-size.js";
import type { RunState } from "../../core/run/state.js";
import { Transcript } from "../../core/transcript.js";
import { settlementOf } from "../../core/views/messages.js";
import type { Record } from "../../gen/runnel/v1/record.js";
import { readAncestors, wholeRecords } from "../../platform/read-log.js";
import type { LogService } from "../../platform/rpc/services.js";

export interface History {
  conversation: Conversation;
  historyRuns: number;
  historyCut: boolean;
  /** How many of the Run's own entries have joined the conversation since. */
  ownEntries: number;
}

export const noHistory = (): History => ({
  conversation: new Conversation(),
  historyRuns: 0,
  historyCut: false,
  ownEntries: 0,
});

/**
 * The latest whole Runs of the Thread that fit in `maxHistoryRecords`. Settled logs never change, so every Attempt
 * gets the same. Gives `undefined` if the predecessor has not settled.
 */
export async function loadHistory(log: LogService, { scope, admission }: RunState): Promise<History | undefined> {
  const history = noHistory();
  const logs: Record[][] = [];
  let bytes = 0;
  let room = admission.limits.maxHistoryRecords;
  for await (const { target, commits } of readAncestors(
    log,
    { tenant: scope.tenant, threadId: "" },
    admission.ancestors,
  )) {
    const standing = commits.at(-1)?.standing;
    // A Run further back may still be going, if those between were stopped before they began.
    if (standing?.lifecycle !== "settled") return undefined;
    room -= standing.headSeq;
    for (const { records } of commits) for (const { blob, body } of records) bytes += blob?.bytes ?? sizeOf(body);
    history.historyCut = room < 0 || bytes > RUN_BYTES_MAX;
    if (history.historyCut) break;
    // Continuing a Run must not be a way to show the model what the policy kept from it.
    if (settlementOf(commits.at(-1)?.records ?? [])?.failure?.code === "PolicyDenied") continue;
    logs.push(await wholeRecords(log, target, commits));
  }
  for (const records of logs.reverse()) {
    const transcript = new Transcript();
    for (const record of records) transcript.add(record);
    for (const entry of transcript.entries) history.conversation.add(entry);
  }
  return { ...history, historyRuns: logs.length };
}
