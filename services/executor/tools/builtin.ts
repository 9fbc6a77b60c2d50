import { z } from "zod";
import type { Action } from "../../../core/run/tool-path.js";
import type { BUILTIN_TOOL_NAMES } from "../../../core/spec/names.js";
import type { Limits } from "../../../gen/runnel/v1/record.js";
import { offered, type Offered } from "./tool.js";

/** A tool whose call is a Wait. A string from `waitFor` says why the arguments will not do. */
export interface WaitTool extends Offered {
  waitFor(input: unknown, limits: Limits): Action | string;
}

function waitTool<Input extends z.ZodType>(
  name: (typeof BUILTIN_TOOL_NAMES)[number],
  description: string,
  input: Input,
  waitFor: (input: z.output<Input>, limits: Limits) => Action | string,
): [string, WaitTool] {
  return [
    name,
    {
      ...offered(name, description, input, "read"),
      waitFor: (value, limits) => waitFor(value as z.output<Input>, limits),
    },
  ];
}

export const WAIT_TOOLS: ReadonlyMap<string, WaitTool> = new Map([
  waitTool(
    "ask_question",
    "Ask the person you are working for a question, and wait for the answer. Use it only when you cannot go on without one.",
    z.object({ question: z.string().min(1) }),
    ({ question }) => ({ kind: "question", question: question.toWellFormed() }),
  ),
  waitTool(
    "wait_for_event",
    "Wait until the event with this name is delivered, and get its payload.",
    z.object({ event: z.string().min(1).max(256) }),
    ({ event }) => ({ kind: "event", event: event.toWellFormed() }),
  ),
  waitTool(
    "sleep",
    "Wait for a number of seconds before going on.",
    z.object({ seconds: z.number().min(0) }),
    ({ seconds }, limits) =>
      seconds > limits.maxWaitSeconds
        ? `You can sleep for at most ${limits.maxWaitSeconds} seconds (limits.maxWaitSeconds).`
        : { kind: "time", seconds },
  ),
]);
