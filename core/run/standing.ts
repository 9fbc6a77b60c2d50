import type { Standing } from "../../gen/runnel/v1/record.js";
import { lifecycleOf, type RunState } from "./state.js";
import { dueTimeOf, overrunTimeOf } from "./timers.js";

const orNever = (timeMs: number): number => (timeMs === Infinity ? 0 : timeMs);

export function standingOf(state: RunState): Standing {
  return {
    headSeq: state.headSeq,
    lifecycle: lifecycleOf(state),
    attempt: state.attempt,
    turns: state.turns,
    retryTimeMs: state.retryTimeMs,
    dueTimeMs: orNever(dueTimeOf(state)),
    overrunTimeMs: orNever(overrunTimeOf(state)),
    crashes: state.crashes,
    held: state.held,
    erased: false,
    nextModel:
      state.held || state.settlement || state.calls.length > 0
        ? ""
        : (state.admission.needs.models[state.modelIndex] ?? ""),
    knownCost: state.admission.budgeted ? state.spent.knownCost : "",
    waitKinds: state.waits.length === 0 ? [] : [...new Set(state.waits.map(({ kind }) => kind))],
  };
}
