import { BUILTIN_TOOL_NAMES } from "./names.js";
import { isNameFrom, type OutsideTool } from "./outside-tools.js";
import type { Agent, Model, Spec, Step } from "./types.js";

/** The lists of Steps that a Step holds. */
export function bodiesOf(step: Step): Step[][] {
  switch (step.kind) {
    case "parallel":
      return Object.values(step.branches);
    case "branch":
      return [...step.cases.map(({ steps }) => steps), step.otherwise ?? []];
    case "foreach":
    case "loop":
      return [step.steps];
    default:
      return [];
  }
}

/** Every Step of one workflow, at any depth, but none of its children's. */
export const stepsIn = (steps: Step[]): Step[] => steps.flatMap((step) => [step, ...bodiesOf(step).flatMap(stepsIn)]);

export function childSpecOf(step: Step): Spec | undefined {
  return step.kind === "agent" ? step.agent : step.kind === "workflow" ? step.workflow : undefined;
}

export const modelsOf = ({ model }: Agent): Model[] => [model, ...(model.fallbacks ?? [])];

export const workflowToolsOf = ({ tools = [] }: Agent) =>
  tools.filter((tool) => typeof tool !== "string" && tool.kind === "workflow");

export const outsideToolsOf = ({ tools = [] }: Spec): OutsideTool[] =>
  tools.flatMap((tool) => (typeof tool === "string" || tool.kind === "workflow" ? [] : tool));

/** The Specs that a Run of this one can start as children. */
export function childSpecsOf(spec: Spec): Spec[] {
  if (spec.kind === "workflow") return stepsIn(spec.steps).flatMap((step) => childSpecOf(step) ?? []);
  return [...workflowToolsOf(spec), ...(spec.subagents ?? [])];
}

/** The Spec and all its descendants. */
export const specsIn = (spec: Spec): Spec[] => [spec, ...childSpecsOf(spec).flatMap(specsIn)];

const BUILTIN: readonly string[] = BUILTIN_TOOL_NAMES;

/** The tools that an executor must serve for a Run of this very Spec. */
export function servedToolsOf(spec: Spec): string[] {
  const names =
    spec.kind === "workflow"
      ? stepsIn(spec.steps).flatMap((step) => (step.kind === "tool" ? step.tool : []))
      : (spec.tools ?? []).filter((tool) => typeof tool === "string");
  const outside = outsideToolsOf(spec);
  return [...new Set(names)].filter(
    (name) => !BUILTIN.includes(name) && !outside.some((entry) => isNameFrom(entry, name)),
  );
}

/** The operator's MCP servers that a Run of this Spec cannot do without. */
export const neededServersOf = (spec: Spec): string[] =>
  outsideToolsOf(spec).flatMap((entry) => (entry.kind === "mcp" && !entry.url && !entry.optional ? entry.name : []));
