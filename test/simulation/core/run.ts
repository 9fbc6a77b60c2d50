import { admissionOf } from "../../../core/admission.js";
import type { Command } from "../../../core/run/decide.js";
import type { Body } from "../../../core/run/state.js";
import type { Action, Route } from "../../../core/run/tool-path.js";
import type { Work } from "../../../core/run/work.js";
import { CommandRequest } from "../../../gen/runnel/internal/v1/log.js";
import { ModelCallFinished, Record } from "../../../gen/runnel/v1/record.js";

export const RUN = "00000000-0000-4000-8000-000000000001";
export const SCOPE = { tenant: "acme", principal: "ann", labels: {} };

export const text = (text: string) => ({ text, json: "" });

export function admission(limits: object = {}, deadlineSeconds = 0, input = "Go.") {
  const dispatch = { scope: SCOPE, version: "v", input: text(input), deadlineSeconds, predecessor: undefined };
  const spec = { name: "agent", model: { name: "m" }, limits };
  return admissionOf({ ...dispatch, priority: 0, traceparent: "", tracestate: "" }, { hash: "v", spec });
}

/** What is left out has its default, as on the wire. */
export const bodyOf = ($case: Body["$case"], value: object): Body =>
  Record.fromPartial({ body: { $case, value } } as Record).body!;

export const command = ($case: Command["$case"], value: object = {}): Command =>
  CommandRequest.fromPartial({ command: { $case, value } } as CommandRequest).command!;

export const finishModel = (fields: object, retry?: { afterMs: number; jitter: number }): Work => ({
  kind: "finishModelCall",
  result: ModelCallFinished.create(fields),
  setback: retry && { retryable: true, compactable: false, ...retry },
});

export const RUNS: Action = { kind: "run", onCrash: "report", interruptible: false };

export function route(call: number, changes: Partial<Route> = {}): Work {
  const route = { kind: "accepted", approval: "none", toolDigest: "d1", action: RUNS, ...changes } as Route;
  return { kind: "routeCall", call, argumentsJson: "{}", route, payloadAt: (seq) => text(`Payload ${seq}.`) };
}

export const finishTool = (call: number, outcome: "ok" | "error" | "cancelled", result = "", durationMs = 0): Work => ({
  kind: "finishToolCall",
  call,
  argumentsJson: "{}",
  outcome,
  result: text(result),
  durationMs,
});
