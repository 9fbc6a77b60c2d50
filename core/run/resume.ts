import type { Resume } from "../../gen/runnel/internal/v1/log.js";
import type { Content, ToolOutcome, WaitOutcome } from "../../gen/runnel/v1/record.js";
import { contentOf, textContent, textOf } from "../content.js";
import {
  AlreadyDecided,
  InvalidArgument,
  RunNotSuspended,
  SuspensionExpired,
  Unavailable,
  WaitNotFound,
  type RunnelError,
} from "../errors.js";
import { digestOf, parseWaitId, waitId } from "../ids.js";
import type { Draft } from "./draft.js";
import { crowded, repeatOf } from "./keys.js";
import { resultOf, UNKNOWN_OUTCOME } from "./owed.js";
import { needsOutside, type ClosedWait, type OpenWait, type RunState } from "./state.js";
import { callOf } from "./tool-path.js";

export const resumeKeyOf = (key: string, event: string): string => key && digestOf(key, event);

/** Answers a Wait or keeps an early event. A refusal has added nothing to the draft. */
export function resume(draft: Draft, command: Resume): RunnelError | undefined {
  const { state } = draft;
  const { approved, payload, event, by, principal } = command;
  const digest = digestOf(String(approved), payload?.text ?? "", payload?.json ?? "");

  if (command.waitId) {
    const named = parseWaitId(command.waitId);
    const seq = named?.runId === state.runId ? named.seq : 0;
    const closed = state.closedWaits.find((wait) => wait.seq === seq);
    if (closed) return tooLate(state, closed, command, digest);
    const wait = state.waits.find((open) => open.seq === seq);
    if (wait) return answer(draft, wait, command, { key: "", digest });
    if (state.waits.length === 0) return notSuspended(state);
    return new WaitNotFound(`Run ${state.runId} has no Wait with that id. \`status\` lists the open ones.`);
  }

  // With no Wait named, only the idempotency key tells a repeat from the next answer.
  const keyed = { key: resumeKeyOf(command.key, event), digest };
  const repeat = repeatOf(state, keyed);
  // Its twin has been sent on to a descendant in the meantime, and only that Run knows whether it was taken.
  if (state.keys.some(({ key, forwardedTo }) => forwardedTo && key === keyed.key))
    return new Unavailable("A call with the same idempotency key is on its way to a child. Try again.");
  if (repeat) return repeat.conflict;

  if (event) {
    const wait = state.waits.find((open) => open.event === event);
    if (wait) return answer(draft, wait, command, keyed);
    if (approved !== undefined) return new InvalidArgument("An event takes a `payload`, not `approved`.");
    const refusal = state.stop || state.settlement ? notSuspended(state) : crowded(state);
    if (!refusal) {
      draft.add({
        $case: "eventReceived",
        value: { event, payload: payload ?? contentOf(null), by, principal, ...keyed },
      });
    }
    return refusal;
  }

  const [only, ...others] = state.waits.filter(({ kind }) => needsOutside(kind));
  if (!only) return notSuspended(state);
  if (others.length > 0 || only.kind === "approval" || only.kind === "crash") {
    return new InvalidArgument("`waitId` is needed for an approval, and whenever several Waits are open.");
  }
  return answer(draft, only, command, keyed);
}

function notSuspended({ runId, closedWaits, settlement }: RunState): RunnelError {
  if (closedWaits.some(({ outcome }) => outcome === "expired")) {
    return new SuspensionExpired(`A Wait of Run ${runId} expired, and the Run was abandoned.`);
  }
  return new RunNotSuspended(
    `Run ${runId} ${settlement ? `has ended as ${settlement.terminalState}` : "is not waiting"}.`,
  );
}

function tooLate(
  state: RunState,
  wait: ClosedWait,
  { approved, payload }: Resume,
  digest: string,
): RunnelError | undefined {
  if (wait.outcome === "expired" || wait.outcome === "cancelled") return notSuspended(state);
  if (wait.digest === digest || (wait.outcome === "approved" && approved === true && !payload)) return undefined;
  return new AlreadyDecided(`Wait ${waitId(state.runId, wait.seq)} has already been closed as ${wait.outcome}.`);
}

/** How a Wait closes, and the result that its call then has, unless the call goes on to run. */
type Closing = { outcome: WaitOutcome; result?: [ToolOutcome, Content] };

function answer(
  draft: Draft,
  wait: OpenWait,
  command: Resume,
  keyed: { key: string; digest: string },
): RunnelError | undefined {
  const closing = closingOf(wait, command);
  if (typeof closing === "string") return new InvalidArgument(closing);
  const { by, principal } = command;
  draft.add({
    $case: "waitClosed",
    value: {
      wait: wait.seq,
      outcome: closing.outcome,
      by,
      principal,
      eventSeq: 0,
      spending: undefined,
      waitedMs: 0,
      unrepeatable: false,
      ...keyed,
    },
  });
  if (closing.result) {
    const call = callOf(draft.state, wait.call);
    const [outcome, content] = closing.result;
    // Refusing to run a call again does not undo the time that it began.
    const doubtful = outcome === "denied" && call.started && call.effect !== "read";
    draft.add(
      resultOf(draft.state, call, doubtful ? "unknown" : outcome, doubtful ? textContent(UNKNOWN_OUTCOME) : content),
    );
  }
  return undefined;
}

/** A string says what is wrong with the command. */
function closingOf({ kind, event }: OpenWait, { approved, payload, event: named }: Resume): Closing | string {
  if (named && named !== event) return "That Wait is not for that event.";
  if (!needsOutside(kind)) return `A Wait for a ${kind} ends by itself.`;
  if (kind === "sign_in") {
    // An event only has the Run look again, so it cannot stand in for the sign-in.
    if (!payload && (approved === false || (named && approved === undefined)))
      return { outcome: approved === false ? "denied" : "answered" };
    return "A sign-in is completed with `signIn`, or declined with `approved: false`.";
  }
  if (kind === "question" || kind === "event") {
    if (approved !== undefined)
      return `A Wait for ${kind === "event" ? "an event" : "an answer"} takes a \`payload\`, not \`approved\`.`;
    if (kind === "question" && !payload) return "A question needs its answer as `payload`.";
    return { outcome: "answered", result: ["ok", payload ?? contentOf(null)] };
  }
  if (approved === true) {
    return payload
      ? "An approval takes no `payload`: it holds for the call exactly as it was asked."
      : { outcome: "approved" };
  }
  if (approved === false) {
    const reason = payload ? ` The reason given: ${textOf(payload)}` : "";
    const text = kind === "crash" ? UNKNOWN_OUTCOME : "A person denied this call, so it was not run.";
    return { outcome: "denied", result: [kind === "crash" ? "unknown" : "denied", textContent(text + reason)] };
  }
  if (kind === "crash" && payload) return { outcome: "answered", result: ["ok", payload] };
  return kind === "crash"
    ? "Give `approved` to say whether the call runs again, or its real result as `payload`."
    : "An approval needs `approved`: true or false.";
}
