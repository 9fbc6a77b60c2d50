import { StopRequested, type Failure, type Record, type RunAdmitted, type Scope } from "../../gen/runnel/v1/record.js";
import { MIB } from "../limits.js";
import { admitted, evolve } from "./evolve.js";
import { owedRecord } from "./owed.js";
import { sizeOf } from "./record-size.js";
import type { Body, RunState } from "./state.js";

const DRAFT_BYTES = 4 * MIB;
const DRAFT_RECORDS = 300;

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
  #measured = 0;
  #bytes = 0;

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

  /** Whatever else can start is left for the next Commit, so that no append outgrows a message. */
  get isFull(): boolean {
    for (; this.#measured < this.records.length; this.#measured++)
      this.#bytes += sizeOf(this.records[this.#measured]?.body);
    return this.#bytes > DRAFT_BYTES || this.records.length >= DRAFT_RECORDS;
  }

  /** Gives the new Record's seq. */
  add(body: Body): number {
    const record = recordOf(this.state.headSeq + 1, this.nowMs, body);
    this.state = evolve(this.state, record);
    this.records.push(record);
    return record.seq;
  }

  /** Stops the Run as failed, unless it is stopping already. */
  fail(failure: Failure): void {
    if (this.state.stop || this.state.settlement) return;
    this.add({ $case: "stopRequested", value: StopRequested.create({ terminalState: "failed", failure }) });
  }

  /** Adds all that needs only writing, so that no Commit leaves a Run half way to something. */
  addOwed(): void {
    for (let body; (body = owedRecord(this.state));) this.add(body);
  }
}
