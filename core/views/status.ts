import type { Record } from "../../gen/runnel/v1/record.js";
import type { RunStatus } from "../../gen/runnel/v1/view.js";
import { entryId, waitId } from "../ids.js";
import { lifecycleOf, type RunState } from "../run/state.js";
import { isoTime } from "./time.js";
import { waitsOf } from "./waits.js";

/** The seq of the first Record whose content a status shows, if there is any. */
export function firstSeqShown({ waits, calls, messages }: RunState): number | undefined {
  const waiting = calls.filter(({ call }) => waits.some((wait) => wait.call === call));
  const first = [...waiting, ...messages].reduce((least, { seq }) => Math.min(least, seq), Infinity);
  return first === Infinity ? undefined : first;
}

/** What every view of one Run begins with. */
export function identityOf(state: RunState) {
  const { versionHash, specName, threadId, timeMs } = state.admission;
  return {
    runId: state.runId,
    scope: state.scope,
    versionHash,
    specName,
    threadId,
    lifecycle: lifecycleOf(state),
    terminalState: state.settlement?.terminalState,
    failure: state.settlement?.failure,
    stopReason: state.stop?.reason,
    attempts: state.attempt,
    admitTime: isoTime(timeMs),
  };
}

/** `records` runs from `firstSeqShown` to the state's head. */
export function statusOf(state: RunState, records: readonly Record[]): RunStatus {
  const { runId } = state;
  const open = new Set(state.waits.map(({ seq }) => waitId(runId, seq)));
  const queued = new Set(state.messages.map(({ seq }) => seq));
  return {
    ...identityOf(state),
    waits: waitsOf(runId, records).filter(({ id }) => open.has(id)),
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
