import assert from "node:assert";
import { foldCommit, type WholeCommit } from "../../core/commit.js";
import { Journals } from "../../core/program.js";
import { sizeOf } from "../../core/run/record-size.js";
import type { RunState } from "../../core/run/state.js";
import { Transcript } from "../../core/transcript.js";
import { StepResults } from "../../core/workflow/results.js";
import type { ModelCallFinished, Prompt, Record } from "../../gen/runnel/v1/record.js";
import { readCommits, wholeRecords } from "../../platform/read-log.js";
import type { LogService } from "../../platform/rpc/services.js";

/** An Attempt's own fold of its Run: read once, then kept up with what it and others append. */
export class RunCopy {
  readonly transcript = new Transcript();
  readonly stepResults = new StepResults();
  readonly journals = new Journals();
  /** About how much memory it holds. */
  bytes = 0;
  /** The last one stored. */
  prompt: Prompt | undefined;
  /** The last model call that ended. */
  lastCall: ModelCallFinished | undefined;
  /** Whether a model call has started since the Run began or was last summarised, which settles what it says of memory. */
  reminded = false;
  /** Whether every model has refused to write a summary for this Run. */
  summaryRefused = false;
  #state: RunState | undefined;

  constructor(
    private readonly log: LogService,
    readonly runId: string,
  ) {}

  get isRead(): boolean {
    return this.#state !== undefined;
  }

  get state(): RunState {
    assert(this.#state, `Run ${this.runId} has not been read`);
    return this.#state;
  }

  async catchUp(known?: WholeCommit[]): Promise<void> {
    const target = { runId: this.runId, reach: undefined };
    const commits = known ?? (await readCommits(this.log, target, this.#state?.headSeq));
    const state = commits.reduce(foldCommit, this.#state);
    if (state) this.advance(state, await wholeRecords(this.log, target, commits));
  }

  /** `state` is the one after `records`, which have been stored. */
  advance(state: RunState, records: readonly Record[]): void {
    this.#state = state;
    for (const record of records) {
      this.transcript.add(record);
      if (state.admission.workflow) this.stepResults.add(record);
      else this.journals.add(record);
      this.bytes += sizeOf(record.body);
      const { body } = record;
      if (body?.$case === "modelCallStarted") {
        this.prompt = body.value.prompt ?? this.prompt;
        this.reminded = !body.value.compaction;
      } else if (body?.$case === "modelCallFinished") {
        const { compaction, failure, remedy } = (this.lastCall = body.value);
        if (compaction && !remedy && failure?.code === "ModelRejectedRequest") this.summaryRefused = true;
      }
    }
  }
}
