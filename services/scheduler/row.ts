import type { Needs, Standing } from "../../gen/runnel/v1/record.js";
import type { Executor } from "./executor.js";
import type { Place } from "./queue.js";

/** What the streams say of a Run that has not settled. This much goes into a snapshot. */
export interface Facts {
  runId: string;
  tenant: string;
  /** The Run that must settle before it starts, if it has not started. */
  predecessor: string;
  needs: Needs;
  standing: Standing;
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
}
