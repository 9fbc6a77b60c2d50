import type { Record } from "../../gen/runnel/v1/record.js";
import type { RunStatus } from "../../gen/runnel/v1/view.js";
import { entryId } from "../ids.js";
import { lifecycleOf, type RunState } from "../run/state.js";
import { isoTime } from "./time.js";
import { waitsOf } from "./waits.js";

/** The Records whose content a status shows, in order. */
export function seqsShown({ waits, calls, messages }: RunState): number[] {
  const waiting = calls.filter(({ stage }) => stage === "waiting");
  return [...new Set([...waiting, ...waits, ...messages].map(({ seq }) => seq))].sort((a, b) => a - b);
}

/** What every view of one Run begins with. */
export function identityOf(state: RunState) {
  const { versionHash, specName, threadId, timeMs, lineage } = state.admission;
  return {
    runId: state.runId,
    scope: state.scope,
    versionHash,
    specName,
    threadId,
    parentRunId: lineage.at(-1),
    lifecycle: lifecycleOf(state),
    terminalState: state.settlement?.terminalState,
    failure: state.settlement?.failure,
    stopReason: state.stop?.reason,
    attempts: state.attempt,
    admitTime: isoTime(timeMs),
  };
}

/** `records` are those at `seqsShown`. */
export function statusOf(state: RunState, records: readonly Record[]): RunStatus {
  const { runId } = state;
  const queued = new Set(state.messages.map(({ seq }) => seq));
  return {
    ...identityOf(state),
    waits: waitsOf(runId, records),
    steps: Math.max(0, state.stepCount - 1),
    keptEvents: state.events.map(({ event }) => event),
    turns: state.turns,
    limits: state.admission.limits,
    headSeq: state.headSeq,
    undelivered: records.flatMap(({ seq, body }) =>
      body?.$case === "messageQueued" && queued.has(seq)
        ? { entryId: entryId(runId, seq), queue: body.value.queue, message: body.value.message }
        : [],
    ),
    updateTime: isoTime(state.timeMs),
  };
}
