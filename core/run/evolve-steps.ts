import type { CallRequested, Failure, StepFinished, StepRetried, StepStarted } from "../../gen/runnel/v1/record.js";
import { must } from "./illegal.js";
import { endingOf } from "./owed.js";
import { newCall, type OpenStep, type RunState } from "./state.js";

/** Trying again would repeat what may have happened, or ask again what has been refused. */
export const isFinal = (failure: Failure | undefined): boolean =>
  failure?.code === "OutcomeUnknown" || failure?.code === "Denied";

export function openStep(state: RunState, number: number): OpenStep {
  const step = state.steps.find((open) => open.step === number);
  must(step !== undefined, "Step % is not open", number);
  return step;
}

export function changeStep(state: RunState, step: OpenStep, changes: Partial<OpenStep>): void {
  state.steps = state.steps.map((open) => (open === step ? { ...step, ...changes } : open));
}

export const isBusy = (step: OpenStep): boolean => step.call !== 0 || step.backingOff;

function mustBeWorking(state: RunState): void {
  must(state.admission.workflow, "the Run is not a workflow");
  must(state.held, "no Attempt holds the Run");
  must(!endingOf(state), "the Run is ending");
}

export function startStep(state: RunState, { step, parent: above, slot, path, timeoutTimeMs }: StepStarted): void {
  mustBeWorking(state);
  must(step === ++state.stepCount && (step === 1) === (above === 0), "Step % is out of order", step);
  if (above !== 0) {
    const parent = openStep(state, above);
    must(slot >= parent.next, "Step % has been started", path);
    must(!parent.failure && !isBusy(parent), "Step % can start nothing", above);
    changeStep(state, parent, { next: slot + 1, open: parent.open + 1 });
  }
  state.steps = [
    ...state.steps,
    {
      step,
      parent: above,
      slot,
      path,
      next: 0,
      open: 0,
      call: 0,
      outcome: undefined,
      failure: undefined,
      doomed: false,
      unrepeatable: false,
      retries: 0,
      backingOff: false,
      timeoutTimeMs,
    },
  ];
}

export function requestCall(state: RunState, { step: number, call }: CallRequested): void {
  mustBeWorking(state);
  const step = openStep(state, number);
  must(!isBusy(step) && !step.outcome && !step.failure, "Step % can make no call", number);
  must(call?.call === ++state.callCount, "its call is out of order");
  changeStep(state, step, { call: call.call });
  state.calls = [...state.calls, { ...newCall(state, call), step: number }];
}

export function timeOutStep(state: RunState, number: number): void {
  const step = openStep(state, number);
  must(step.timeoutTimeMs > 0 && step.timeoutTimeMs <= state.timeMs, "Step % has time left", number);
  const failure = { code: "StepTimedOut", message: `Step ${step.path} took longer than its timeoutSeconds.` };
  // A Step always comes after its parent.
  const within = new Set([number]);
  state.steps = state.steps.map((open) => {
    if (open !== step && !within.has(open.parent)) return open;
    within.add(open.step);
    return { ...open, failure: open.failure ?? failure, doomed: open.doomed || open !== step, timeoutTimeMs: 0 };
  });
  state.calls = state.calls.map((call) => (within.has(call.step) ? { ...call, cancelled: true } : call));
}

export function retryStep(state: RunState, { step: number, failure, timeoutTimeMs }: StepRetried): void {
  mustBeWorking(state);
  const step = openStep(state, number);
  must(!isBusy(step) && step.open === 0, "Step % has not ended", number);
  must(
    !isFinal(failure) && !step.unrepeatable && step.outcome !== "unknown" && step.outcome !== "ok",
    "Step % may have taken effect",
    number,
  );
  changeStep(state, step, {
    next: 0,
    outcome: undefined,
    failure: undefined,
    retries: step.retries + 1,
    timeoutTimeMs,
  });
}

export function finishStep(state: RunState, { step: number, outcome, failure, tolerated }: StepFinished): void {
  const step = openStep(state, number);
  must(!isBusy(step) && step.open === 0, "Step % has not ended", number);
  must((outcome === "failed") === (failure !== undefined), "its failure does not match its outcome");
  state.steps = state.steps.filter((open) => open !== step);
  if (state.held) state.crashes = 0;
  if (step.parent === 0) {
    state.failure ??= failure;
    return;
  }
  const parent = openStep(state, step.parent);
  const counts = failure && !tolerated && (!parent.failure || (isFinal(failure) && !isFinal(parent.failure)));
  const unrepeatable = parent.unrepeatable || (step.unrepeatable && failure !== undefined && !tolerated);
  changeStep(state, parent, { open: parent.open - 1, failure: counts ? failure : parent.failure, unrepeatable });
}
