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
    waitKinds: state.waits.length === 0 ? [] : [...new Set(state.waits.map(({ kind }) => kind))],
  };
}

export const isHeld = ({ lifecycle }: Pick<Standing, "lifecycle">): boolean =>
  lifecycle === "running" || lifecycle === "stopping";
