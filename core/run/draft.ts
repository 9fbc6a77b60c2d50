import type { Record, RunAdmitted, Scope } from "../../gen/runnel/v1/record.js";
import { admitted, evolve } from "./evolve.js";
import { owedRecord } from "./owed.js";
import type { Body, RunState } from "./state.js";

const recordOf = (seq: number, timeMs: number, body: Body): Record => ({
  seq,
  timeMs,
  scope: undefined,
  blob: undefined,
  body,
});

/** The Records of one decision, each folded as it is added so that the next sees it. */
export class Draft {
  readonly records: Record[] = [];
  readonly nowMs: number;

  constructor(
    public state: RunState,
    nowMs: number,
  ) {
    // Machines' clocks differ, and a Run's time must not go back.
    this.nowMs = Math.max(nowMs, state.timeMs);
  }

  static admitting(runId: string, scope: Scope, admission: RunAdmitted, nowMs: number): Draft {
    const record = recordOf(1, nowMs, { $case: "runAdmitted", value: admission });
    const draft = new Draft(admitted(runId, scope, record), nowMs);
    draft.records.push(record);
    return draft;
  }

  /** Gives the new Record's seq. */
  add(body: Body): number {
    const record = recordOf(this.state.headSeq + 1, this.nowMs, body);
    this.state = evolve(this.state, record);
    this.records.push(record);
    return record.seq;
  }

  /** Adds all that needs only writing, so that no Commit leaves a Run half way to something. */
  addOwed(): void {
    for (let body; (body = owedRecord(this.state));) this.add(body);
  }
}
