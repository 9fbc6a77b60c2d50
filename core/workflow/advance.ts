import { StepFinished, WaitOpened, type Content, type Effect, type Failure } from "../../gen/runnel/v1/record.js";
import { contentOf, oversize, textOf } from "../content.js";
import { stringifyJson, type Json } from "../json.js";
import { LOOP_ITERATIONS } from "../limits.js";
import type { Draft } from "../run/draft.js";
import { isBusy, isFinal, openStep } from "../run/evolve-steps.js";
import { endingOf } from "../run/owed.js";
import type { OpenStep } from "../run/state.js";
import { decideWork } from "../run/work.js";
import type { Step, Workflow } from "../spec/types.js";
import { Frame } from "./frame.js";
import { StepResults } from "./results.js";
import { callFailureCode, callFor, stepFailure } from "./step-calls.js";
import { BadValue, evaluate, holds } from "./values.js";
import { concurrencyOf } from "./width.js";

const STEP_BACKOFF_MS_MAX = 60 * 60 * 1000;

/** Takes a workflow as far as it can go within one draft. A finished Step is found by its path, and never run again. */
export class Advance {
  readonly #results: StepResults;
  readonly #root: Frame;
  readonly #frames = new Map<number, Frame>();
  #seen = 0;

  constructor(
    readonly draft: Draft,
    private readonly spec: Workflow,
    stored: StepResults,
    private readonly effectOf: (name: string) => Effect,
  ) {
    this.#results = new StepResults(stored);
    this.#root = new Frame(this.#results, spec.steps);
  }

  /** Gives false if it stopped only because the draft is full. */
  run(): boolean {
    const { draft } = this;
    for (let headSeq = 0; headSeq !== draft.state.headSeq;) {
      ({ headSeq } = draft.state);
      if (draft.state.stepCount === 0) this.#start(0, this.#root);
      // The innermost first, since a Step's end is what lets its parent go on.
      for (const was of draft.state.steps.toReversed()) {
        if (endingOf(draft.state)) return true;
        if (isBusy(was)) continue;
        if (draft.isFull) return false;
        if (was.open > 0 && Array.isArray(this.#frameOf(was.step).node)) continue;
        this.#visit(openStep(draft.state, was.step));
      }
    }
    return true;
  }

  #frameOf(number: number): Frame {
    let frame = this.#frames.get(number);
    if (!frame) {
      const { parent, slot } = openStep(this.draft.state, number);
      this.#frames.set(number, (frame = parent === 0 ? this.#root : this.#frameOf(parent).child(slot)));
    }
    return frame;
  }

  #visit(open: OpenStep): void {
    for (const record of this.draft.records.slice(this.#seen)) this.#results.add(record);
    this.#seen = this.draft.records.length;
    const frame = this.#frameOf(open.step);
    const { step } = frame;
    if (step && open.outcome) return this.#endCall(open, frame, step);
    // What has begun is left to finish, since cancelling it could leave a write in doubt.
    if (open.failure) return open.open === 0 ? this.#fail(open, frame, open.failure) : undefined;
    try {
      if (step?.when && open.next === 0 && !holds(step.when, frame.names)) this.#finish(open, { outcome: "skipped" });
      else if (step) this.#advanceStep(open, frame, step);
      else this.#fill(open, frame, 1);
    } catch (error) {
      // A RangeError is data that is nested deeper than the stack.
      if (!(error instanceof BadValue || error instanceof RangeError)) throw error;
      this.#fail(open, frame, stepFailure(frame.path, "BadValue", `${error.message}.`));
    }
  }

  #advanceStep(open: OpenStep, frame: Frame, step: Step): void {
    const call = callFor(step, frame.names);
    if (call) {
      const argumentsJson = sized({ text: "", json: stringifyJson(call.input) }).json;
      const asked = {
        call: this.draft.state.callCount + 1,
        name: call.name,
        argumentsJson,
        providerId: "",
        effect: this.effectOf(call.name),
      };
      this.draft.add({ $case: "callRequested", value: { step: open.step, parent: 0, call: asked } });
      return;
    }
    if (step.kind === "map")
      return this.#finish(open, {
        outcome: "completed",
        output: sized(contentOf(evaluate(step.value, frame.names))),
      });
    if (step.kind === "parallel") return this.#fill(open, frame, Infinity);
    if (step.kind === "foreach") return this.#fill(open, frame, concurrencyOf(step, frame.room));
    if (open.open > 0) return;
    if (step.kind === "branch") {
      const taken = step.cases.findIndex(({ when }) => holds(when, frame.names));
      const slot = taken < 0 ? step.cases.length : taken;
      if (slot < frame.size && !frame.child(slot).finished) return this.#start(open.step, frame.child(slot));
    } else if (step.kind === "loop") {
      const { until, maxIterations = LOOP_ITERATIONS } = step;
      for (let slot = open.next; slot === 0 || !holds(until, frame.child(slot - 1).names); slot++) {
        if (slot >= maxIterations) {
          return this.#fail(
            open,
            frame,
            stepFailure(
              frame.path,
              "LimitExceeded",
              `its condition did not hold after ${maxIterations} iterations (maxIterations).`,
            ),
          );
        }
        if (!frame.child(slot).finished) return this.#start(open.step, frame.child(slot));
      }
    }
    this.#finish(open, { outcome: "completed" });
  }

  /** Starts the next thing that it holds, if fewer than `width` are open, or else ends when all have. */
  #fill(open: OpenStep, frame: Frame, width: number): void {
    let slot = open.next;
    while (slot < frame.size && frame.child(slot).finished) slot++;
    if (slot < frame.size) {
      if (open.open < width) this.#start(open.step, frame.child(slot));
    } else if (open.open === 0) {
      const output = open.parent === 0 ? sized(contentOf(this.#output())) : undefined;
      this.#finish(open, { outcome: "completed" });
      if (output) this.draft.add({ $case: "outputProduced", value: { output } });
      this.draft.addOwed();
    }
  }

  #output(): Json {
    return this.spec.output === undefined ? this.#root.madeOutput() : evaluate(this.spec.output, this.#root.names);
  }

  #start(parent: number, { step, slot, path }: Frame): void {
    const { stepCount, admission } = this.draft.state;
    if (stepCount > admission.limits.maxSteps) {
      const message = `The workflow has started ${admission.limits.maxSteps} Steps (limits.maxSteps).`;
      return decideWork(this.draft, { kind: "fail", failure: { code: "LimitExceeded", message } });
    }
    const timeoutTimeMs = timeoutAfter(this.draft.nowMs, step);
    this.draft.add({
      $case: "stepStarted",
      value: { step: stepCount + 1, parent, slot, path, kind: step?.kind ?? "steps", timeoutTimeMs },
    });
  }

  /** A call that succeeded counts even if its time had run out, or a retry would do it twice. */
  #endCall(open: OpenStep, frame: Frame, step: Step): void {
    if (open.outcome === "ok") return this.#finish(open, { outcome: "completed" });
    const own = stepFailure(
      frame.path,
      callFailureCode(step, open.outcome ?? "error"),
      textOf(this.#results.resultAt(frame.path)),
    );
    this.#fail(open, frame, isFinal(own) ? own : (open.failure ?? own));
  }

  #fail(open: OpenStep, { step, parent }: Frame, failure: Failure): void {
    if (step?.retry && open.retries < step.retry.times && !open.doomed && !open.unrepeatable && !isFinal(failure)) {
      const firstMs = (step.retry.backoffSeconds ?? 1) * 1000;
      const backoffMs = Math.min(firstMs * 2 ** open.retries, Math.max(firstMs, STEP_BACKOFF_MS_MAX));
      const untilTimeMs = this.draft.nowMs + Math.ceil(backoffMs);
      this.draft.add({
        $case: "stepRetried",
        value: { step: open.step, failure, timeoutTimeMs: timeoutAfter(untilTimeMs, step) },
      });
      if (backoffMs > 0)
        this.draft.add({
          $case: "waitOpened",
          value: WaitOpened.create({ kind: "time", step: open.step, untilTimeMs }),
        });
      return;
    }
    const around = parent?.step;
    const tolerant = step
      ? step.onFailure === "continue"
      : around?.kind === "foreach" && (around.onItemFailure ?? "fail") !== "fail";
    this.#finish(open, { outcome: "failed", failure, tolerated: tolerant && !open.doomed });
    this.draft.addOwed();
  }

  #finish({ step }: OpenStep, ending: Partial<StepFinished>): void {
    this.draft.add({ $case: "stepFinished", value: StepFinished.create({ step, ...ending }) });
  }
}

function sized(content: Content): Content {
  const tooLarge = oversize("a value", content.text, content.json);
  if (tooLarge) throw new BadValue(tooLarge.message.slice(0, -1));
  return content;
}

const timeoutAfter = (startMs: number, step: Step | undefined): number =>
  step?.timeoutSeconds === undefined ? 0 : startMs + Math.ceil(step.timeoutSeconds * 1000);
