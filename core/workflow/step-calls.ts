import type { Failure, ToolOutcome } from "../../gen/runnel/v1/record.js";
import { clip } from "../content.js";
import type { Json } from "../json.js";
import type { Step } from "../spec/types.js";
import { evaluate, type Names } from "./values.js";

/** What the tool path knows a Step's child by. No tool can have such a name. */
export const childCallName = ({ kind, id }: Step): string => `${kind}:${id}`;

/** The call that a Step makes, if it is of a kind that makes one. */
export function callFor(step: Step, names: Names): { name: string; input: Json } | undefined {
  switch (step.kind) {
    case "tool":
      return { name: step.tool, input: evaluate(step.input ?? {}, names) };
    case "agent":
    case "workflow":
      return { name: childCallName(step), input: evaluate(step.input === undefined ? {} : step.input, names) };
    case "sleep":
      return { name: "sleep", input: { seconds: evaluate(step.seconds, names) } };
    case "wait":
      return { name: "wait_for_event", input: { event: evaluate(step.event, names) } };
    case "human":
      return { name: "ask_question", input: { question: evaluate(step.question, names) } };
    default:
      return undefined;
  }
}

export const stepFailure = (path: string, code: string, why: string): Failure => ({
  code,
  message: clip(`${path ? `Step ${path}` : "The output"}: ${why}`, 1000),
});

export function callFailureCode(step: Step, outcome: ToolOutcome): string {
  if (outcome === "unknown") return "OutcomeUnknown";
  if (outcome === "denied") return "Denied";
  if (outcome === "rejected") return "CallRejected";
  return step.kind === "tool" ? "ToolFailed" : "ChildFailed";
}
