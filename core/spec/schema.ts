import { z } from "zod";
import { FOREACH_CONCURRENCY_MAX } from "../limits.js";
import { bounded } from "./bounded.js";
import {
  DAY_SECONDS,
  WAIT_SECONDS_MAX,
  compaction,
  integer,
  limits,
  listOf,
  model,
  name,
  number,
  selector,
  skills,
  toolName,
} from "./fields.js";
import { isFields } from "./loose.js";
import { OUTSIDE_TOOLS, outsideTool, type OutsideToolSpec } from "./outside-tools.js";
import type { Condition, JsonSchema, Skill, Step, Value } from "./types.js";

interface NamedSpec {
  name: string;
  description?: string;
  approvalSelectors?: string[];
  limits?: z.input<typeof limits>;
}

/** An agent as people write it. */
export interface AgentSpec extends NamedSpec {
  kind?: "agent";
  instructions?: string;
  model: z.input<typeof model>;
  tools?: (string | OutsideToolSpec | WorkflowSpec)[];
  skills?: Skill[];
  compaction?: z.input<typeof compaction>;
  subagents?: AgentSpec[];
  outputSchema?: JsonSchema;
}

/** A workflow as people write it. */
export interface WorkflowSpec extends NamedSpec {
  kind: "workflow";
  inputSchema?: JsonSchema;
  tools?: OutsideToolSpec[];
  steps: StepSpec[];
  output?: Value;
}

export type InnerWorkflowSpec = Omit<WorkflowSpec, "kind"> & { kind?: "workflow" };

type Respelt<Kind, Fields> = Omit<Extract<Step, { kind: Kind }>, keyof Fields> & Fields;

export type StepSpec =
  | Extract<Step, { kind: "tool" | "map" | "sleep" | "wait" | "human" }>
  | Respelt<"agent", { agent: AgentSpec }>
  | Respelt<"workflow", { workflow: InnerWorkflowSpec }>
  | Respelt<"parallel", { branches: Record<string, StepSpec[]> }>
  | Respelt<"branch", { cases: { when: Condition; steps: StepSpec[] }[]; otherwise?: StepSpec[] }>
  | Respelt<"foreach", { steps: StepSpec[] }>
  | Respelt<"loop", { steps: StepSpec[] }>;

const form = (properties: JsonSchema, required: string) => ({
  type: "object",
  properties,
  required: [required],
  additionalProperties: false,
});
const VALUE = { $ref: "#/$defs/RunnelValue" };

/** What a Value holds is checked along with its paths, which takes the Steps around it. */
const value = z
  .unknown()
  .refine((given) => given !== undefined, "is required")
  .meta({
    id: "RunnelValue",
    description: "JSON, in which { $ref, default }, { $text } and { $literal } stand for something else.",
    anyOf: [
      ...["null", "boolean", "number", "string"].map((type) => ({ type })),
      { type: "array", items: VALUE },
      { type: "object", propertyNames: { pattern: "^(?:[^$]|$)" }, additionalProperties: VALUE },
      form({ $ref: { type: "string" }, default: VALUE }, "$ref"),
      form({ $text: { type: "string" } }, "$text"),
      form({ $literal: {} }, "$literal"),
    ],
  }) as z.ZodType<Value>;

const jsonSchema = z.record(z.string(), z.unknown());
const pair = z.tuple([value, value], "must be a list of two values");
const NOT_EMPTY = "must not be empty";

const innerCondition = z.lazy(() => condition);
const conditions = listOf(innerCondition).min(1, NOT_EMPTY);
const TESTS = { is: value, exists: z.string(), equals: pair, greaterThan: pair, lessThan: pair };
const CONDITIONS = { ...TESTS, not: innerCondition, all: conditions, any: conditions };
const CONDITION_RULE = `must be an object with exactly one of ${Object.keys(CONDITIONS).join(", ")}`;

const condition: z.ZodType<Condition> = z
  .strictObject(CONDITIONS, { error: ({ input }) => (input === undefined ? undefined : CONDITION_RULE) })
  .partial()
  .refine((given) => Object.keys(given).length === 1, {
    error: CONDITION_RULE,
    when: ({ issues }) => issues.length === 0,
  })
  .meta({ id: "RunnelCondition", minProperties: 1, maxProperties: 1 }) as z.ZodType<Condition>;

const ID_RULE = "must be a letter or _ followed by up to 63 letters, digits, _ or -";
const stepId = z.string().regex(/^[A-Za-z_][\w-]{0,63}$/, ID_RULE);

const ROOTS = ["input", "steps", "errors", "index", "previous"];
const itemName = z
  .string()
  .regex(/^[A-Za-z_]\w{0,63}$/, "must be a letter or _ followed by up to 63 letters, digits or _")
  .refine((given) => !ROOTS.includes(given), `must not be one of ${ROOTS.join(", ")}`)
  .meta({ not: { enum: ROOTS } });

const oneOf = <const Word extends string>(...words: Word[]) => z.enum(words, `must be one of ${words.join(", ")}`);

const stepOf = <Kind extends string, Shape extends z.ZodRawShape>(kind: Kind, shape: Shape) =>
  z.strictObject({
    id: stepId,
    kind: z.literal(kind),
    ...shape,
    when: condition.optional(),
    retry: z.strictObject({ times: integer(0, 1000), backoffSeconds: number(0, DAY_SECONDS).optional() }).optional(),
    timeoutSeconds: number(0.001, WAIT_SECONDS_MAX).optional(),
    onFailure: oneOf("fail", "continue").optional(),
  });

const steps: z.ZodType<StepSpec[]> = z
  .lazy(() => {
    const branches = z
      .record(stepId, steps, { error: ({ code }) => (code === "invalid_key" ? ID_RULE : undefined) })
      .refine((given) => Object.keys(given).length > 0, NOT_EMPTY)
      .meta({ minProperties: 1 });
    const cases = listOf(z.strictObject({ when: condition, steps })).min(1, NOT_EMPTY);
    const kinds = [
      stepOf("tool", { tool: toolName, input: value.optional() }),
      stepOf("agent", { agent: agentSchema, input: value }),
      stepOf("workflow", { workflow: workflowFields.partial({ kind: true }), input: value.optional() }),
      stepOf("parallel", { branches: bounded(branches) }),
      stepOf("branch", { cases, otherwise: steps.optional() }),
      stepOf("foreach", {
        items: value,
        as: itemName.optional(),
        concurrency: integer(1, FOREACH_CONCURRENCY_MAX).optional(),
        onItemFailure: oneOf("fail", "skip", "record").optional(),
        steps,
      }),
      stepOf("loop", {
        steps,
        until: condition,
        initial: value.optional(),
        maxIterations: integer(1, 1_000_000).optional(),
      }),
      stepOf("map", { value }),
      stepOf("sleep", { seconds: value }),
      stepOf("wait", { event: value }),
      stepOf("human", { question: value }),
    ] as const;
    const rule = `must be one of ${kinds.map(({ shape }) => shape.kind.value).join(", ")}`;
    const step = z.discriminatedUnion("kind", kinds, { error: ({ input }) => (isFields(input) ? rule : undefined) });
    return listOf(step).min(1, NOT_EMPTY);
  })
  .meta({ id: "RunnelSteps" });

const selectors = listOf(selector)
  .optional()
  .describe("Calls that need approval, here and below, besides destructive ones.");

/** For a runtime's own selectors. */
export const selectorsSchema = z.array(selector).optional();

const workflowFields = z.strictObject({
  kind: z.literal("workflow", {
    error: ({ input }) =>
      input === undefined ? 'is required: a Spec with steps needs kind: "workflow"' : 'must be "workflow"',
  }),
  name,
  description: z.string().optional().describe("What the workflow is for."),
  inputSchema: jsonSchema.optional().describe("The JSON Schema that the input must fit."),
  tools: listOf(outsideTool).optional().describe("HTTP, MCP and A2A tools that its Steps can name."),
  steps,
  output: value.optional(),
  approvalSelectors: selectors,
  limits: limits.optional(),
});

const namedWorkflow = workflowFields.meta({ id: "RunnelWorkflow" });
export const workflowSchema: z.ZodType<WorkflowSpec> = namedWorkflow;

const toolEntry = z.discriminatedUnion("kind", [namedWorkflow, ...OUTSIDE_TOOLS], {
  error: ({ input }) =>
    isFields(input)
      ? `${input.kind === undefined ? "is required, and " : ""}must be workflow, http, mcp or a2a`
      : undefined,
});

export const agentSchema: z.ZodType<AgentSpec> = z
  .strictObject({
    kind: z.literal("agent", 'must be "agent"').optional(),
    name,
    description: z.string().optional().describe("What the agent is for."),
    instructions: z.string().optional().describe("The system prompt."),
    model,
    tools: listOf(z.union([toolName, toolEntry], "must be a tool's name, a workflow, or an http, mcp or a2a tool"))
      .meta({ uniqueItems: true })
      .optional()
      .describe("What the model may call: tools by name, HTTP, MCP and A2A tools, and workflows."),
    skills: skills.optional(),
    compaction: compaction.optional(),
    subagents: listOf(z.lazy(() => agentSchema))
      .optional()
      .describe("Agents that the model may hand a task to."),
    outputSchema: jsonSchema.optional().describe("The JSON Schema that the answer must fit."),
    approvalSelectors: selectors,
    limits: limits.optional(),
  })
  .meta({ id: "RunnelAgent" });

export function specJsonSchema(): Record<string, unknown> {
  return z.toJSONSchema(z.union([agentSchema, workflowSchema]).meta({ title: "Runnel Spec" }), { io: "input" });
}
