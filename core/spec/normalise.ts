import type { AgentSpec, InnerWorkflowSpec, StepSpec, WorkflowSpec } from "./schema.js";
import type { Agent, Model, Spec, Step, Workflow } from "./types.js";

/** Gives a Spec, and each one within it, its one spelling. Values and JSON Schemas stay as they are. */
export const normalise = (spec: AgentSpec | WorkflowSpec): Spec =>
  spec.kind === "workflow" ? workflowOf(spec) : agentOf(spec);

function namedOf({ name, description, approvalSelectors, limits: given }: AgentSpec | InnerWorkflowSpec) {
  const limits = { ...given, maxCost: given?.maxCost === undefined ? undefined : dollarsOf(given.maxCost) };
  return withoutEmpty({
    name,
    description,
    approvalSelectors: [...new Set(approvalSelectors)].sort(),
    limits: withoutEmpty(limits),
  });
}

function dollarsOf(cost: number | string): string {
  if (typeof cost === "number") return cost.toLocaleString("en-US", { useGrouping: false, maximumFractionDigits: 12 });
  return cost.replace(/^0+(?=\d)/, "").replace(/(\.\d*[1-9])0+$|\.0+$/, "$1");
}

function modelOf(given: string | Model): Model {
  const { name, settings } = typeof given === "string" ? { name: given, settings: undefined } : given;
  return withoutEmpty({ name, settings: withoutEmpty({ ...settings }) });
}

/** Compaction is on unless turned off, so `true` says nothing, except that Runs past a set limit are not to be left out. */
function compactionOf({ compaction, limits }: AgentSpec): Agent["compaction"] {
  if (!compaction) return compaction;
  const options = compaction === true ? {} : withoutEmpty(compaction);
  return Object.keys(options).length > 0 || limits?.maxHistoryRecords !== undefined ? options : undefined;
}

function agentOf(spec: AgentSpec): Agent {
  const fallbacks = typeof spec.model === "string" ? undefined : spec.model.fallbacks?.map(modelOf);
  return withoutUnset({
    ...namedOf(spec),
    ...withoutEmpty({
      instructions: spec.instructions,
      model: withoutEmpty({ ...modelOf(spec.model), fallbacks }),
      // Their order is kept, because the model sees it.
      tools: spec.tools?.map((tool) =>
        typeof tool === "string" ? tool : tool.kind === "workflow" ? workflowOf(tool) : withoutUnset(tool),
      ),
      skills: spec.skills,
      subagents: spec.subagents?.map(agentOf),
    }),
    compaction: compactionOf(spec),
    outputSchema: spec.outputSchema,
  });
}

function workflowOf(spec: InnerWorkflowSpec): Workflow {
  const { inputSchema, steps, output } = spec;
  const tools = withoutEmpty({ tools: spec.tools?.map(withoutUnset) });
  return withoutUnset({ kind: "workflow", ...namedOf(spec), ...tools, inputSchema, steps: stepsOf(steps), output });
}

const stepsOf = (steps: StepSpec[]): Step[] => steps.map((step) => withoutUnset(stepOf(step)));

function stepOf(step: StepSpec): Step {
  switch (step.kind) {
    case "agent":
      return { ...step, agent: agentOf(step.agent) };
    case "workflow":
      return { ...step, workflow: workflowOf(step.workflow) };
    case "parallel": {
      const branches = Object.entries(step.branches).map(([name, steps]) => [name, stepsOf(steps)] as const);
      return { ...step, branches: Object.fromEntries(branches) };
    }
    case "branch": {
      const cases = step.cases.map(({ when, steps }) => ({ when, steps: stepsOf(steps) }));
      return { ...step, cases, otherwise: step.otherwise && stepsOf(step.otherwise) };
    }
    case "foreach":
      return { ...step, as: step.as === "item" ? undefined : step.as, steps: stepsOf(step.steps) };
    case "loop":
      return { ...step, steps: stepsOf(step.steps) };
    default:
      return step;
  }
}

function without<Fields extends object>(fields: Fields, isLeftOut: (value: unknown) => boolean): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => !isLeftOut(value))) as Fields;
}

const withoutUnset = <const Fields extends object>(fields: Fields): Fields =>
  without(fields, (value) => value === undefined);

const withoutEmpty = <Fields extends object>(fields: Fields): Fields =>
  without(
    fields,
    (value) =>
      value === undefined || value === "" || (typeof value === "object" && Object.keys(value ?? {}).length === 0),
  );
