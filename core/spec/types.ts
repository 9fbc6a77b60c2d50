import type { DEFAULT_LIMITS } from "../limits.js";
import type { ModelSettings } from "../model.js";
import type { OutsideTool } from "./outside-tools.js";

/** A Spec in its one spelling: the long form of `model`, sorted selectors, and no field that is unset or empty. */
export type Spec = Agent | Workflow;

interface Named {
  name: string;
  description?: string;
  approvalSelectors?: string[];
  /** `maxCost` is US dollars as a plain decimal, with no trailing zeros. */
  limits?: Partial<typeof DEFAULT_LIMITS> & { maxCost?: string };
}

export interface Model {
  name: string;
  settings?: ModelSettings;
}

export interface Skill {
  name: string;
  description: string;
  body: string;
}

export interface Agent extends Named {
  kind?: undefined;
  instructions?: string;
  model: Model & { fallbacks?: Model[] };
  tools?: (string | OutsideTool | Workflow)[];
  skills?: Skill[];
  compaction?: false | { contextTokens?: number; instructions?: string };
  subagents?: Agent[];
  outputSchema?: JsonSchema;
}

export interface Workflow extends Named {
  kind: "workflow";
  inputSchema?: JsonSchema;
  /** What its Steps can name besides the tools that are served. */
  tools?: OutsideTool[];
  steps: Step[];
  /** The last Step's output unless set. */
  output?: Value;
}

export type JsonSchema = Record<string, unknown>;

/**
 * JSON in which three kinds of object stand for something else: `{ $ref: path, default? }` for the value at a path,
 * `{ $text: "… {{path}} …" }` for text with values in it, and `{ $literal }` for JSON that is left as it is.
 */
export type Value = null | boolean | number | string | Value[] | { [key: string]: Value };

export type Condition =
  | { is: Value }
  | { exists: string }
  | { equals: [Value, Value] }
  | { greaterThan: [Value, Value] }
  | { lessThan: [Value, Value] }
  | { not: Condition }
  | { all: Condition[] }
  | { any: Condition[] };

export type Step = {
  /** Unique in its workflow. */
  id: string;
  when?: Condition;
  /** `times` more tries. The back-off is 1 second unless set, and doubles. */
  retry?: { times: number; backoffSeconds?: number };
  timeoutSeconds?: number;
  onFailure?: "fail" | "continue";
} & (
  | { kind: "tool"; tool: string; input?: Value }
  | { kind: "agent"; agent: Agent; input: Value }
  | { kind: "workflow"; workflow: Workflow; input?: Value }
  | { kind: "parallel"; branches: Record<string, Step[]> }
  | { kind: "branch"; cases: { when: Condition; steps: Step[] }[]; otherwise?: Step[] }
  | {
      kind: "foreach";
      items: Value;
      /** The name by which paths reach the item: "item" unless set. */
      as?: string;
      concurrency?: number;
      onItemFailure?: "fail" | "skip" | "record";
      steps: Step[];
    }
  | { kind: "loop"; steps: Step[]; until: Condition; initial?: Value; maxIterations?: number }
  | { kind: "map"; value: Value }
  | { kind: "sleep"; seconds: Value }
  | { kind: "wait"; event: Value }
  | { kind: "human"; question: Value }
);
