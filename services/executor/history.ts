import { Conversation } from "../../core/conversation.js";
import { RUN_BYTES_MAX } from "../../core/limits.js";
import { READ_TOOL_OUTPUT } from "../../core/preview.js";
import { sizeOf } from "../../core/run/record-size.js";
import type { RunState } from "../../core/run/state.js";
import type { Spec } from "../../core/spec/types.js";
import { Transcript } from "../../core/transcript.js";
import { settlementOf } from "../../core/views/messages.js";
import { readAncestors, unlessGone, wholeRecords } from "../../platform/read-log.js";
import type { LogService } from "../../platform/rpc/services.js";

export interface History {
  conversation: Conversation;
  historyRuns: number;
  historyCut: boolean;
  /** The Runs since the last summary hold over `maxHistoryRecords`, so it is time for another. */
  overlong: boolean;
}

export function noHistory({ admission }: RunState, spec: Spec): History {
  // An agent with a tool of that name would have no way to read on.
  const callable = [...(spec.tools ?? []), ...((spec.kind !== "workflow" && spec.subagents) || [])];
  const pages = !callable.some((tool) => (typeof tool === "string" ? tool : tool.name) === READ_TOOL_OUTPUT);
  const conversation = new Conversation(pages ? admission.limits.maxShownBytes : 0);
  return { conversation, historyRuns: 0, historyCut: false, overlong: false };
}

/** Whoever sets `maxHistoryRecords` and says nothing of compaction wants older Runs left out, not summarised. */
const cutsHistory = (spec: Spec): boolean =>
  spec.kind === "workflow" ||
  spec.compaction === false ||
  (!spec.compaction && spec.limits?.maxHistoryRecords !== undefined);

/**
 * The Thread back to its latest summary and the messages that this kept, or as many whole Runs as may be shown. Settled
 * logs never change, so every Attempt gets the same. Gives `undefined` if the predecessor has not settled.
 */
export async function loadHistory(log: LogService, state: RunState, spec: Spec): Promise<History | undefined> {
  const { scope, admission } = state;
  const { maxHistoryRecords } = admission.limits;
  const history = noHistory(state, spec);
  const runs: { runId: string; transcript: Transcript }[] = [];
  const cuts = cutsHistory(spec);
  let bytes = 0;
  let records = 0;
  /** Once a summary is found, how many messages from before it are still wanted. */
  let wanted: number | undefined;
  const reach = { tenant: scope.tenant, threadId: "" };
  for await (const { target, commits } of readAncestors(log, reach, admission.ancestors)) {
    const standing = commits.at(-1)?.standing;
    // A Run further back may still be going, if those between were stopped before they began.
    if (standing?.lifecycle !== "settled") return undefined;
    for (const commit of commits) for (const { blob, body } of commit.records) bytes += blob?.bytes ?? sizeOf(body);
    // What a summary has kept is in no summary, so it is read however many Runs it spans.
    const isOver = cuts
      ? records + standing.headSeq > maxHistoryRecords
      : wanted === undefined && runs.length >= maxHistoryRecords;
    history.historyCut = isOver || bytes > RUN_BYTES_MAX;
    if (history.historyCut) break;
    // Continuing a Run must not be a way to show the model what the policy kept from it.
    if (settlementOf(commits.at(-1)?.records ?? [])?.failure?.code === "PolicyDenied") continue;
    const whole = await wholeRecords(log, target, commits).catch(unlessGone);
    if (!whole) continue;
    const transcript = new Transcript();
    for (const record of whole) transcript.add(record);
    runs.push({ runId: target.runId, transcript });
    const summary = transcript.marks.findLast((mark) => "summary" in mark);
    wanted = wanted === undefined ? summary && summary.kept - summary.at : wanted - transcript.entries.length;
    if (cuts || wanted === undefined) records += standing.headSeq;
    if (wanted !== undefined && wanted <= 0) break;
  }
  for (const { runId, transcript } of runs.reverse()) history.conversation.catchUp(runId, transcript);
  return { ...history, historyRuns: runs.length, overlong: records > maxHistoryRecords };
}
