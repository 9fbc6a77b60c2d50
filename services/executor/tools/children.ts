import { z } from "zod";
import { inputMisfitOf } from "../../../core/admission.js";
import { contentOf } from "../../../core/content.js";
import type { Effect } from "../../../core/spec/approval.js";
import {
  childSpecOf,
  outsideToolsOf,
  servedToolsOf,
  specsIn,
  stepsIn,
  workflowToolsOf,
} from "../../../core/spec/tree.js";
import type { Spec } from "../../../core/spec/types.js";
import { versionOf } from "../../../core/spec/version.js";
import { childCallName } from "../../../core/workflow/step-calls.js";
import type { WaitTool } from "./builtin.js";
import { offered, type Offered } from "./tool.js";

const TASK = z.object({
  task: z.string().min(1).describe("All that it needs to know, as it sees nothing of this conversation."),
});
const ANYTHING = z.unknown();
const TASK_TOOL = offered("", "", TASK, "read");

const hashes = new WeakMap<Spec, string>();

function hashOf(spec: Spec): string {
  const hash = hashes.get(spec) ?? versionOf(spec).hash;
  hashes.set(spec, hash);
  return hash;
}

/** The children that a Run of this Spec can start, each as a tool whose call is a Wait. */
export function childToolsOf(
  parent: Spec,
  toolNamed: (name: string) => Offered | undefined,
  approvalSelectors: string[],
): WaitTool[] {
  function childTool(name: string, spec: Spec, asTask: boolean): WaitTool {
    const version = { spec, hash: hashOf(spec) };
    // It keeps its place in a Turn like any write, unless nothing in it can write.
    const reads = specsIn(spec).every(
      (each) =>
        outsideToolsOf(each).length === 0 && servedToolsOf(each).every((tool) => toolNamed(tool)?.effect === "read"),
    );
    const effect: Effect = reads ? "read" : "write";
    const inputSchema = spec.kind === "workflow" ? spec.inputSchema : undefined;
    const inputSchemaJson = asTask
      ? TASK_TOOL.definition.inputSchemaJson
      : JSON.stringify(inputSchema ?? { type: "object" });
    return {
      name,
      definition: { name, description: spec.description ?? "", inputSchemaJson },
      input: asTask ? TASK : ANYTHING,
      effect,
      digest: version.hash.slice(0, 16),
      waitFor(value) {
        const input = contentOf(asTask ? (value as z.output<typeof TASK>).task : value);
        const misfit = inputMisfitOf(spec, input);
        return misfit
          ? `The input does not fit ${spec.name}, so it was not started: ${misfit}.`
          : { kind: "child", version, input, approvalSelectors };
      },
    };
  }

  if (parent.kind === "workflow") {
    return stepsIn(parent.steps).flatMap((step) => {
      const spec = childSpecOf(step);
      return spec ? childTool(childCallName(step), spec, false) : [];
    });
  }
  return [
    ...workflowToolsOf(parent).map((tool) => childTool(tool.name, tool, false)),
    ...(parent.subagents ?? []).map((agent) => childTool(agent.name, agent, true)),
  ];
}
