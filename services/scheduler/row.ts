import type { RunState } from "../../core/run/state.js";
import type { Needs, Standing } from "../../gen/runnel/v1/record.js";
import type { Executor } from "./executor.js";
import type { Place } from "./queue.js";

/** What the streams say of a Run that has not settled. This much goes into a snapshot. */
export interface Facts {
  runId: string;
  tenant: string;
  /** The Run that must settle before it starts, if it has not started. */
  predecessor: string;
  /** The Runs above a child, root first. */
  lineage: readonly string[];
  priority: number;
  needs: Needs;
  standing: Standing;
  /** Set if it counts toward a `maxCost`: its own if any, and what it and all below it are known to have cost. */
  budget: { maxCost: string | undefined; ownCost: string; treeCost: string } | undefined;
}

const NO_LINEAGE: readonly string[] = [];

export function factsOf({ runId, scope, admission }: RunState, standing: Standing): Facts {
  const { ancestors, lineage, priority, needs, budgeted, limits } = admission;
  return {
    runId,
    tenant: scope.tenant,
    predecessor: ancestors[0] ?? "",
    lineage: lineage.length > 0 ? lineage : NO_LINEAGE,
    priority,
    needs,
    standing,
    budget: budgeted ? { maxCost: limits.maxCost, ownCost: "0", treeCost: "0" } : undefined,
  };
}

export interface Lease {
  attempt: number;
  /** Unset while nobody is known to hold it. */
  executor: Executor | undefined;
  /** Its loss is being written to the log, so nobody may claim it. */
  losing: boolean;
}

export interface Row extends Facts {
  lease: Lease | undefined;
  place: Place | undefined;
  timer: NodeJS.Timeout | undefined;
  timerMs: number;
  /** Until then it is not granted or, if it has a Lease that nobody holds, not given up. */
  pauseMs: number;
  declines: number;
  /** The served tool that its last Attempt found no room for, if any. */
  wantedTool: string;
}
