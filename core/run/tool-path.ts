import assert from "node:assert";
import { WaitClosed, WaitOpened, type Content, type OnCrash } from "../../gen/runnel/v1/record.js";
import { childAdmissionOf, type Child } from "../admission.js";
import { textContent } from "../content.js";
import { childRunId, digestOf } from "../ids.js";
import type { Draft } from "./draft.js";
import { isDue, resultOf, UNKNOWN_OUTCOME, waitExpiryOf } from "./owed.js";
import type { OpenCall, RunState } from "./state.js";

/** What a call does once it is cleared and due. */
export type Action =
  | { kind: "run"; onCrash: OnCrash; interruptible: boolean }
  | { kind: "question"; question: string }
  | { kind: "event"; event: string }
  | { kind: "time"; seconds: number }
  | ({ kind: "child" } & Child);

/** What narrowing, the arguments' schema and the policy made of a call. */
export type Route =
  | { kind: "refused"; outcome: "rejected" | "denied"; message: string }
  | { kind: "accepted"; approval: "none" | "person" | "policy"; toolDigest: string; action: Action };

export interface RouteCall {
  call: number;
  argumentsJson: string;
  route: Route;
  /** The payload of an early event, which the state does not hold. */
  payloadAt: (seq: number) => Content;
  /** Asked last. A served tool's call needs room on a server, and is left as it is without. */
  mayStart?: () => boolean;
}

export function callOf(state: RunState, number: number): OpenCall {
  const call = state.calls.find((open) => open.call === number);
  assert(call, `call ${number} of Run ${state.runId} is not open`);
  return call;
}

/** The one way in which any call gets to run. A call that is not yet due is left as it is. */
export function routeCall(draft: Draft, { call: number, argumentsJson, route, payloadAt, mayStart }: RouteCall): void {
  const call = callOf(draft.state, number);
  if (route.kind === "refused") {
    // A call that began before a crash may have taken effect, whatever is said of it now.
    if (call.started && call.effect !== "read") {
      draft.add(resultOf(draft.state, call, "unknown", textContent(UNKNOWN_OUTCOME)));
    } else {
      const digest = digestOf(call.name, argumentsJson, route.message);
      draft.add(resultOf(draft.state, call, route.outcome, textContent(route.message), { digest }));
    }
    return;
  }

  const untilTimeMs = waitExpiryOf(draft.state, draft.nowMs);
  const open = (wait: Partial<WaitOpened>): number =>
    draft.add({ $case: "waitOpened", value: WaitOpened.create({ call: number, untilTimeMs, ...wait }) });

  // An approval is for one definition of the tool. A call recorded as destructive stays so.
  const gated = route.approval !== "none" || call.effect === "destructive" || call.approved !== "";
  if (gated && call.approved !== route.toolDigest) {
    const wait = open({ kind: "approval", toolDigest: route.toolDigest });
    if (route.approval !== "policy") return;
    draft.add({ $case: "waitClosed", value: WaitClosed.create({ wait, outcome: "approved", by: "policy" }) });
  }
  if (!isDue(draft.state, call)) return;

  const { action } = route;
  switch (action.kind) {
    case "run": {
      if (mayStart?.() === false) return;
      const { onCrash, interruptible } = action;
      draft.add({ $case: "toolCallStarted", value: { call: number, name: call.name, onCrash, interruptible } });
      return;
    }
    case "question":
      open({ kind: "question", question: action.question });
      return;
    case "time":
      open({ kind: "time", untilTimeMs: draft.nowMs + Math.ceil(action.seconds * 1000) });
      return;
    case "child": {
      const { runId, childCount, waits, admission } = draft.state;
      const { maxChildren, maxOpenChildren } = admission.limits;
      if (childCount >= maxChildren) {
        const message = `This Run has started ${maxChildren} children (limits.maxChildren).`;
        // A model can do without. A batch that passes over failed items would be cut short in silence.
        if (admission.workflow) draft.fail({ code: "LimitExceeded", message });
        else draft.add(resultOf(draft.state, call, "rejected", textContent(message)));
      } else if (waits.filter(({ kind }) => kind === "child").length < maxOpenChildren) {
        // A child always settles, so its Wait needs no expiry.
        open({
          kind: "child",
          untilTimeMs: 0,
          childRunId: childRunId(runId, number),
          child: childAdmissionOf(draft.state, action),
        });
      }
      return;
    }
    case "event": {
      const wait = open({ kind: "event", event: action.event });
      const early = draft.state.events.find(({ event }) => event === action.event);
      if (!early) return;
      draft.add({ $case: "waitClosed", value: WaitClosed.create({ wait, outcome: "answered", eventSeq: early.seq }) });
      draft.add(resultOf(draft.state, call, "ok", payloadAt(early.seq)));
    }
  }
}
