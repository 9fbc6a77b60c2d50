import assert from "node:assert";
import type { Admit, CommandRequest, Send } from "../../gen/runnel/internal/v1/log.js";
import { StopRequested, type Record } from "../../gen/runnel/v1/record.js";
import { IdempotencyConflict, InvalidArgument, RunNotFound, RunSettled, type RunnelError } from "../errors.js";
import { reportChild } from "./children.js";
import { Draft } from "./draft.js";
import { crowded, repeatOf } from "./keys.js";
import { resume } from "./resume.js";
import { lifecycleOf, type RunState } from "./state.js";
import { passTime } from "./timers.js";

/** What users and the scheduler ask of a Run. The holder of its Lease has `decideWork`. */
export type Command = NonNullable<CommandRequest["command"]>;

export interface Decision {
  /** Stored even with a refusal: a late command first writes down what its timer had not. */
  records: Record[];
  state: RunState | undefined;
  refusal?: RunnelError | undefined;
  /** The seq under which a message is queued; 0 if it belongs in the next Run. */
  entry?: number;
}

export const runNotFound = (runId: string): RunNotFound => new RunNotFound(`There is no Run ${runId}.`);

export function decide(runId: string, state: RunState | undefined, command: Command, nowMs: number): Decision {
  let draft: Draft;
  if (state) {
    draft = new Draft(state, nowMs);
    passTime(draft, command.$case === "tick" ? command.value.liveAttempt : 0);
  } else {
    const admit = admitOf(command);
    if (!admit) return { records: [], state, refusal: runNotFound(runId) };
    assert(admit.scope && admit.admission, "an admission needs its Scope and its Record");
    draft = Draft.admitting(runId, admit.scope, admit.admission, nowMs);
  }
  const outcome = apply(draft, command);
  draft.addOwed();
  return { records: draft.records, state: draft.state, ...outcome };
}

/** The admission that a command brings for a Run that does not exist yet. */
export function admitOf(command: Command): Admit | undefined {
  if (command.$case === "admit") return command.value;
  return command.$case === "send" ? command.value.successor : undefined;
}

type Outcome = Pick<Decision, "refusal" | "entry">;

function apply(draft: Draft, command: Command): Outcome {
  const { state } = draft;
  switch (command.$case) {
    case "admit": {
      if (command.value.admission?.digest === state.admission.digest) return {};
      const message = `That idempotency key admitted Run ${state.runId}, with another input, predecessor or Version.`;
      return { refusal: new IdempotencyConflict(message, { runId: state.runId }) };
    }
    case "send":
      return send(draft, command.value);
    case "resume":
      return { refusal: resume(draft, command.value) };
    case "interrupt":
      if (!state.stop && !state.settlement) {
        const terminalState = command.value.failure ? "failed" : "interrupted";
        draft.add({ $case: "stopRequested", value: StopRequested.create({ ...command.value, terminalState }) });
      }
      return {};
    case "tick":
      return {};
    case "loseAttempt": {
      const { attempt } = command.value;
      if (state.held ? attempt === state.attempt : lifecycleOf(state) === "queued" && attempt === state.attempt + 1) {
        draft.add({ $case: "attemptEnded", value: { attempt, reason: "lost" } });
      }
      return {};
    }
    case "reportChild":
      reportChild(draft, command.value);
      return {};
    case "forwardAnswer": {
      if (state.settlement || state.keys.some(({ key }) => key === command.value.key)) return {};
      const refusal = crowded(state);
      if (!refusal) draft.add({ $case: "answerForwarded", value: command.value });
      return { refusal };
    }
    case "noteWaiting":
      if (!state.settlement) draft.add({ $case: "descendantWaiting", value: command.value });
      return {};
    case "noteForward":
      if (!state.settlement && !crowded(state) && !state.keys.some(({ key }) => key === command.value.entryId)) {
        draft.add({ $case: "messageForwarded", value: command.value });
      }
      return {};
  }
}

function send(draft: Draft, { message, successor }: Send): Outcome {
  assert(message, "a send needs its message");
  const { state } = draft;
  if (state.admission.workflow) {
    return {
      refusal: new InvalidArgument(
        `Run ${state.runId} is a workflow, which has no model to send to. \`resume\` delivers an event.`,
      ),
    };
  }
  const repeat = repeatOf(state, message);
  if (repeat) return { entry: repeat.seq, refusal: repeat.conflict };

  const over = state.stop ?? state.settlement;
  const passedOn = successor !== undefined;
  if (over?.terminalState === "interrupted" || (passedOn ? over : message.queue === "nextRun")) return { entry: 0 };
  if (over) {
    const text = `Run ${state.runId} has ended as ${over.terminalState}. Send to the "nextRun" queue, or dispatch with \`continues\`.`;
    return { refusal: new RunSettled(text) };
  }
  const refusal = crowded(state);
  if (refusal) return { refusal };
  const queue = message.queue === "steer" ? "steer" : "followUp";
  return { entry: draft.add({ $case: "messageQueued", value: { ...message, queue } }) };
}
