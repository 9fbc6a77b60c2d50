import { messageOf } from "../../core/check.js";
import { clip, contentOf, oversize, textContent } from "../../core/content.js";
import { callId } from "../../core/ids.js";
import { malformedParts } from "../../core/parts.js";
import type { RunState } from "../../core/run/state.js";
import type { Work } from "../../core/run/work.js";
import type { Content, ToolCall } from "../../gen/runnel/v1/record.js";
import { CallContext, type Flight } from "./flight.js";
import type { Runtime } from "./runtime.js";
import { Outreach } from "./tools/outreach.js";
import { ProgramFailed } from "./tools/run-code.js";
import { CallLost, CallUnsent, ERROR_LENGTH_MAX, type Tool } from "./tools/tool.js";

/** Runs a tool once. Never fails: an error is a result for the model. */
export async function callTool(
  runtime: Runtime,
  state: RunState,
  { call, argumentsJson }: ToolCall,
  { tool, input }: { tool: Tool; input: unknown },
  flight: Flight,
): Promise<Work> {
  const ended = (outcome: "ok" | "error" | "cancelled", result: Content): Work => ({
    kind: "finishToolCall",
    call,
    argumentsJson,
    outcome,
    result,
    durationMs: flight.elapsedMs,
  });
  const outreach = new Outreach(runtime, state.scope, flight);
  const failed = (text: string): Work => ended("error", textContent(clip(outreach.redact(text), ERROR_LENGTH_MAX)));

  let value: unknown;
  try {
    const own = { id: callId(state.runId, call), fetch: outreach.fetch, secret: outreach.secret };
    const running = tool.run(input, Object.assign(new CallContext(state, flight), own));
    const { admission } = state;
    value = await (admission.workflow ? unlessIgnored(running, flight, admission.limits.stopGraceSeconds) : running);
  } catch (error) {
    if (error instanceof ProgramFailed && !flight.aborted) return ended("error", textContent(error.message));
    if (error instanceof CallUnsent) return { kind: "loseToolCall", call, reason: error.message, unsent: true };
    if (error instanceof CallLost && !flight.aborted)
      return { kind: "loseToolCall", call, reason: outreach.redact(error.message) };
    return flight.aborted ? ended("cancelled", textContent("")) : failed(`The tool failed: ${messageOf(error)}`);
  }
  try {
    const result = outreach.redactContent(contentOf(value));
    const fault = oversize("The result", result.text, result.json) ?? malformedParts("The result", result);
    if (fault) throw fault;
    return ended("ok", result);
  } catch (error) {
    return failed(`The tool ran, but its result cannot be kept: ${messageOf(error)}`);
  }
}

/** A Step's time-out does not stop its Run, so no timer of the scheduler's would end a call that ignores it. */
function unlessIgnored(running: unknown, flight: Flight, graceSeconds: number): Promise<unknown> {
  return new Promise((resolve, reject) => {
    Promise.resolve(running).then(resolve, reject);
    flight.onAbort(() =>
      setTimeout(() => reject(new Error("The tool ignored its signal.")), graceSeconds * 1000).unref(),
    );
  });
}
