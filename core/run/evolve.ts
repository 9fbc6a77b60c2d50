import type { AttemptEnded, Record, RunSettled, Scope } from "../../gen/runnel/v1/record.js";
import { noSpending } from "../cost.js";
import { CorruptLog } from "../errors.js";
import { copyOf } from "./copy-state.js";
import { finishToolCall, loseToolCall, startToolCall, closeWait, openWait } from "./evolve-calls.js";
import { isInFlight, requestProgramCall } from "./evolve-programs.js";
import { finishStep, requestCall, retryStep, startStep, timeOutStep } from "./evolve-steps.js";
import { deliverMessages, finishModelCall, produceOutput, rejectOutput, startModelCall } from "./evolve-turns.js";
import { Illegal, must } from "./illegal.js";
import { endingOf } from "./owed.js";
import { lifecycleOf, type Body, type RunState } from "./state.js";

const NO_SPENDING = noSpending();

/** The state after a Run's first Record. */
export function admitted(runId: string, scope: Scope, record: Record): RunState {
  const admission = record.body?.$case === "runAdmitted" ? record.body.value : undefined;
  if (record.seq !== 1 || !admission?.limits || !admission.needs) {
    throw new CorruptLog(`The log of Run ${runId} does not begin with its admission.`);
  }
  const { input, limits, needs, ...rest } = admission;
  const { timeMs } = record;
  const threadId = admission.threadId || runId;
  return {
    runId,
    scope,
    admission: { timeMs, ...rest, limits, needs, threadId },
    headSeq: 1,
    timeMs,
    attempt: 0,
    held: false,
    parked: false,
    crashes: 0,
    queuedSinceMs: timeMs,
    runningMs: 0,
    waitedMs: 0,
    turns: 0,
    turnOpen: false,
    modelCall: undefined,
    modelIndex: 0,
    mayPass: false,
    overflows: 0,
    overflowed: false,
    retries: 0,
    rateLimitRetries: 0,
    retryTimeMs: 0,
    answered: input === undefined,
    outputSeq: 0,
    repairs: 0,
    failure: undefined,
    spent: NO_SPENDING,
    spentBelow: NO_SPENDING,
    stepCount: 0,
    steps: [],
    childCount: 0,
    callCount: 0,
    calls: [],
    inDoubt: false,
    unrepeatable: false,
    guards: { recent: [], failing: [] },
    waits: [],
    closedWaits: [],
    messages: [],
    events: [],
    keys: [],
    stop: undefined,
    settlement: undefined,
  };
}

/** Folds one Record into the state. Throws `CorruptLog` if the protocol could not have written it there. */
export function evolve(state: RunState, record: Record): RunState {
  try {
    must(record.seq === state.headSeq + 1, "it follows Record %", state.headSeq);
    must(record.timeMs >= state.timeMs, "its time goes back");
    must(!state.settlement, "the Run has settled");
    must(record.body !== undefined, "its type is unknown");
    const next = copyOf(state);
    next.headSeq = record.seq;
    next.timeMs = record.timeMs;
    passTime(next, record.timeMs - state.timeMs, record.body);
    apply(next, record.body);
    return next;
  } catch (error) {
    if (!(error instanceof Illegal)) throw error;
    throw new CorruptLog(`Record ${record.seq} of Run ${state.runId} is impossible: ${error.message}.`);
  }
}

function passTime(state: RunState, elapsedMs: number, body: Body): void {
  // Nobody knows when a lost executor stopped, and an outage must not use up the Run's time.
  const lost = body.$case === "attemptEnded" && body.value.reason === "lost";
  if (state.held && !lost) state.runningMs += elapsedMs;
  // A child that works is no reason to move the deadline. What it spends in Waits comes with its report.
  else if (lifecycleOf(state) === "waiting" && state.waits.some(({ kind }) => kind !== "child"))
    state.waitedMs += elapsedMs;
}

/** Changes `state`, which is `evolve`'s own shallow copy. */
function apply(state: RunState, body: Body): void {
  const seq = state.headSeq;
  switch (body.$case) {
    case "runAdmitted":
      throw new Illegal("the Run is already admitted");
    case "runErased":
      throw new Illegal("a tombstone has a Commit of its own");
    case "attemptStarted":
      must(!state.held && body.value.attempt === state.attempt + 1, "Attempt % does not lead to it", state.attempt);
      state.attempt = body.value.attempt;
      state.held = true;
      state.parked = false;
      state.retryTimeMs = 0;
      return;
    case "attemptEnded":
      return endAttempt(state, body.value);
    case "modelCallStarted":
      return startModelCall(state, body.value);
    case "modelCallFinished":
      return finishModelCall(state, body.value);
    case "toolCallStarted":
      return startToolCall(state, body.value);
    case "toolCallLost":
      return loseToolCall(state, body.value);
    case "toolCallFinished":
      return finishToolCall(state, body.value);
    case "waitOpened":
      return openWait(state, body.value);
    case "waitClosed":
      remember(state, body.value);
      return closeWait(state, body.value);
    case "stopRequested": {
      const { terminalState, failure, reason } = body.value;
      must(!state.stop, "the Run is already stopping");
      must(STOPS.includes(terminalState), "a stop cannot end a Run as %", terminalState);
      state.stop = { terminalState, failure, reason, timeMs: state.timeMs };
      return;
    }
    case "runSettled":
      return settle(state, body.value);
    case "messageQueued":
      must(!state.stop && !state.admission.workflow, "the Run takes no messages");
      remember(state, body.value);
      state.messages = [...state.messages, { seq, queue: body.value.queue }];
      return;
    case "messagesDelivered":
      return deliverMessages(state, body.value);
    case "messageForwarded":
      return remember(state, { key: body.value.entryId, digest: "" });
    case "stepStarted":
      return startStep(state, body.value);
    case "callRequested":
      return body.value.parent === 0 ? requestCall(state, body.value) : requestProgramCall(state, body.value);
    case "stepTimedOut":
      return timeOutStep(state, body.value.step);
    case "stepRetried":
      return retryStep(state, body.value);
    case "stepFinished":
      return finishStep(state, body.value);
    case "outputProduced":
      return produceOutput(state);
    case "outputRejected":
      return rejectOutput(state, body.value);
    case "answerForwarded":
      return remember(state, { key: body.value.key, digest: "" }, body.value.runId);
    case "descendantWaiting":
      return;
    case "eventReceived":
      remember(state, body.value);
      state.events = [...state.events, { seq, event: body.value.event }];
      return;
  }
}

const STOPS = ["failed", "interrupted", "timed_out", "abandoned"];

function remember(state: RunState, { key, digest }: { key: string; digest: string }, forwardedTo?: string): void {
  if (!key) return;
  must(!state.keys.some((known) => known.key === key), "its idempotency key has been used");
  state.keys = [...state.keys, { key, digest, seq: state.headSeq, ...(forwardedTo && { forwardedTo }) }];
}

function endAttempt(state: RunState, { attempt, reason }: AttemptEnded): void {
  // An executor can be lost between its grant and its first Record. Using up the number fences it.
  const unbegun = !state.held && reason === "lost" && attempt === state.attempt + 1;
  must(unbegun || (state.held && attempt === state.attempt), "Attempt % does not hold the Run", attempt);
  if (reason === "parked" || reason === "throttled") {
    must(!state.modelCall && !state.calls.some((call) => isInFlight(state, call)), "a call is in flight");
    must(reason === "throttled" || state.waits.length > 0 || state.retryTimeMs > 0, "there is nothing to wait for");
  }
  state.attempt = attempt;
  state.held = false;
  state.parked = reason === "parked";
  state.queuedSinceMs = state.timeMs;
  if (reason === "lost") state.crashes++;
  state.calls = state.calls.map((call) =>
    call.stage === "running" && call.onCrash === "retry" ? { ...call, stage: "ready" } : call,
  );
}

function settle(state: RunState, settlement: RunSettled): void {
  must(!state.modelCall && state.calls.length === 0, "a call has no result");
  must(state.steps.length === 0, "a Step is open");
  must(
    endingOf(state)?.terminalState === settlement.terminalState,
    "nothing ends the Run as %",
    settlement.terminalState,
  );
  state.held = false;
  state.settlement = settlement;
}
