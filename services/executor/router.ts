import { describeIssues, messageOf } from "../../core/check.js";
import { clip } from "../../core/content.js";
import { callId } from "../../core/ids.js";
import { parseJson } from "../../core/json.js";
import type { RunState } from "../../core/run/state.js";
import type { Action, Route } from "../../core/run/tool-path.js";
import { copyOfScope } from "../../core/scope.js";
import { needsApproval } from "../../core/spec/approval.js";
import type { ToolCall } from "../../gen/runnel/v1/record.js";
import { consult, type Ruled } from "./policy.js";
import type { Runtime } from "./runtime.js";
import { andThen, type Soon } from "./soon.js";
import type { Toolbox } from "./toolbox.js";
import type { WaitTool } from "./tools/builtin.js";
import { isProgramTool } from "./tools/run-code.js";
import type { Tool } from "./tools/tool.js";

export interface Routed {
  route: Route;
  /** Set if the call is accepted and runs as code. */
  run?: { tool: Tool; input: unknown };
}

const rejected = (message: string): Routed => ({
  route: { kind: "refused", outcome: "rejected", message: clip(message, 4000) },
});

/** The executor's half of the tool path: narrow, check the arguments, ask the policy. The core does the rest. */
export class Router {
  constructor(
    private readonly runtime: Runtime,
    private readonly toolbox: Toolbox,
  ) {}

  /** Never fails: whatever is wrong with a call is a result for the model. */
  route(state: RunState, call: ToolCall, parent: number): Soon<Routed> {
    const { tools } = this.toolbox;
    const tool = this.toolbox.find(call.name);
    if (!tool)
      return rejected(
        `There is no tool named ${JSON.stringify(call.name)}. Your tools: ${[...tools.keys()].join(", ") || "none"}.`,
      );
    if (parent !== 0 && isProgramTool(tool)) return rejected("A program cannot run another program.");
    let value: unknown;
    try {
      value = parseJson(call.argumentsJson.trim() || "{}");
    } catch (error) {
      return rejected(`The arguments are not valid JSON, so the call was not run: ${messageOf(error)}`);
    }
    const misfit = (why: string): Routed =>
      rejected(`The arguments do not fit the tool, so the call was not run: ${why}`);
    try {
      const routed = andThen(tool.input["~standard"].validate(value), (result) =>
        result.issues ? misfit(describeIssues(result.issues)) : this.#accept(state, call, tool, result.value),
      );
      return routed instanceof Promise ? routed.catch((error: unknown) => misfit(messageOf(error))) : routed;
    } catch (error) {
      return misfit(messageOf(error));
    }
  }

  #accept(state: RunState, call: ToolCall, tool: Tool | WaitTool, input: unknown): Soon<Routed> {
    const action: Action | string =
      "run" in tool
        ? { kind: "run", onCrash: tool.onCrash, interruptible: tool.interruptible }
        : tool.waitFor(input, state.admission.limits);
    if (typeof action === "string") return rejected(action);
    return andThen(this.#rule(state, call, tool, input), ({ verdict, reason }): Routed => {
      if (verdict === "deny") {
        return {
          route: {
            kind: "refused",
            outcome: "denied",
            message: `The policy denied this call, so it was not run. ${reason}`.trim(),
          },
        };
      }
      // A child's own calls are gated one by one, so starting it is gated only by its name. A Step that waits is no tool.
      const waitStep = state.admission.workflow && action.kind !== "run";
      const { selectors } = this.toolbox;
      const selected =
        action.kind === "child"
          ? selectors.includes(action.version.spec.name)
          : !waitStep && (needsApproval(tool, selectors) || selectors.includes(tool.group ?? ""));
      const gated = verdict === "ask" || selected;
      const approval = !gated ? "none" : verdict === "approve" ? "policy" : "person";
      const route: Route = { kind: "accepted", approval, toolDigest: tool.digest, action };
      return "run" in tool ? { route, run: { tool, input } } : { route };
    });
  }

  #rule(
    { runId, scope, admission }: RunState,
    { call, name, argumentsJson }: ToolCall,
    { effect }: Tool | WaitTool,
    input: unknown,
  ): Soon<Ruled> {
    const { policy, logger } = this.runtime;
    const checkCall = policy?.checkCall?.bind(policy);
    if (!checkCall) return { verdict: "allow", reason: "" };
    const asked = { id: callId(runId, call), name, arguments: input, argumentsJson };
    return consult(
      (signal) =>
        checkCall({ runId, scope: copyOfScope(scope), specName: admission.specName, call: asked, effect, signal }),
      logger,
    );
  }
}
