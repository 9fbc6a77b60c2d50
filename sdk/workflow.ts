import type { z } from "zod";
import type { OutsideToolSpec } from "../core/spec/outside-tools.js";
import type { JsonSchema, Step, Workflow } from "../core/spec/types.js";
import type { ToolRegistry } from "../services/executor/tools/registry.js";
import type { Tool } from "../services/executor/tools/tool.js";
import type { AgentLike, WorkflowLike } from "./agent.js";
import {
  Builder,
  Draft,
  SpecBuilder,
  draftOf,
  entryOf,
  jsonSchemaOf,
  type InputOf,
  type OutputOf,
  type TypeOf,
} from "./draft.js";
import { conditionFrom, valueFrom } from "./workflow-refs.js";
import type {
  After,
  Exactly,
  Expression,
  Failure,
  Given,
  ItemOf,
  Outcome,
  Reach,
  Refs,
  Resolved,
  Option,
  Options,
  Test,
  With,
} from "./workflow-types.js";

export { expr, text } from "./workflow-refs.js";
export type { Ref } from "./workflow-types.js";

/** A list of Steps within another Step. Its output is that of its last Step. */
export type Steps<R extends Reach, Output = unknown> = Pick<WorkflowBuilder<R, Output, false>, Step["kind"]> & {
  readonly types?: { reach: R; output: Output };
};

type Listed<R = unknown, Output = unknown> = { readonly types?: { reach: R; output: Output } };
type Body<R extends Reach, Output = unknown> = (steps: Steps<R>) => Listed<unknown, Output>;

type Next<R extends Reach, IsTop, Id extends string, Output, O> = IsTop extends true
  ? WorkflowBuilder<After<R, Id, Output, O>, Outcome<Output, O>>
  : Steps<After<R, Id, Output, O>, Outcome<Output, O>>;

/** The input may be left out where `{}` would do. */
type Call<R, Input, G, O extends string> =
  [input: G & NoInfer<Exactly<G, Input>>, options?: Options<R, O>] | (Record<never, never> extends Input ? [] : never);

type Within<R, Roots> = With<R, Roots> extends infer Inner extends Reach ? Inner : never;
type InLoop<R> = Within<R, { index: number; previous: unknown }>;
type Foreach = Extract<Step, { kind: "foreach" }>;

/** Adds cases in order. The first whose condition holds is taken. */
export interface Cases<R extends Reach, Output = never> {
  readonly types?: { output: Output | null };
  when<Taken>(test: Given<R, Test>, body: Body<R, Taken>): Cases<R, Output | Taken>;
  otherwise<Taken>(body: Body<R, Taken>): { readonly types?: { output: Output | Taken } };
}

/**
 * Each Step's method takes its id first and its options last. A value is given as it is, or by a callback that is
 * called once, at once, with references to what the Step can see.
 */
export class WorkflowBuilder<R extends Reach = Reach, Output = unknown, IsTop = true> extends SpecBuilder<
  Workflow,
  R["input"],
  Output
> {
  /** What the input must fit. Set it before the Steps that use it. */
  inputSchema<Schema extends z.ZodType | JsonSchema>(
    schema: Schema,
  ): WorkflowBuilder<R & { input: TypeOf<Schema> }, Output> {
    return this.next(draftOf(this).with({ inputSchema: jsonSchemaOf(schema, "inputSchema") }));
  }

  /** Adds HTTP, MCP and A2A tools, which a `tool` Step can then name. */
  tools(...tools: OutsideToolSpec[]): this {
    return this.next(draftOf(this).adding("tools", tools));
  }

  /** Ends the Steps, and makes this the output in place of the last Step's. */
  output<E>(value: Given<R, E>): SpecBuilder<Workflow, R["input"], Resolved<E>> {
    return this.next(draftOf(this).with({ output: valueFrom(value) }));
  }

  tool<
    Id extends string,
    T extends Tool | string,
    const G extends Given<R, Expression<InputOf<T>>>,
    O extends Option = never,
  >(id: Id, tool: T, ...[input, options]: Call<R, InputOf<T>, G, O>): Next<R, IsTop, Id, OutputOf<T>, O> {
    return this.#step(id, "tool", { tool: entryOf(tool), input: valueFrom(input) }, options, [tool]);
  }

  /** Runs an agent as a child. Its output is its text, or what its `outputSchema` says. */
  agent<Id extends string, A extends AgentLike, O extends Option = never>(
    id: Id,
    agent: A,
    input: Given<R, Expression<unknown>>,
    options?: Options<R, O>,
  ): Next<R, IsTop, Id, OutputOf<A>, O> {
    return this.#step(id, "agent", { agent: entryOf(agent), input: valueFrom(input) }, options, [agent]);
  }

  /** Runs a workflow as a child. */
  workflow<
    Id extends string,
    W extends WorkflowLike,
    const G extends Given<R, Expression<InputOf<W>>>,
    O extends Option = never,
  >(id: Id, workflow: W, ...[input, options]: Call<R, InputOf<W>, G, O>): Next<R, IsTop, Id, OutputOf<W>, O> {
    return this.#step(id, "workflow", { workflow: entryOf(workflow), input: valueFrom(input) }, options, [workflow]);
  }

  /** Runs the branches side by side. Its output is an object of theirs. */
  parallel<Id extends string, B extends Record<string, Body<R>>, O extends Option = never>(
    id: Id,
    branches: B,
    options?: Options<R, O>,
  ): Next<R, IsTop, Id, { [Name in keyof B]: OutputOf<ReturnType<B[Name]>> }, O> {
    const parts: object[] = [];
    const lists = Object.entries(branches).map(([name, body]) => [name, listOf(body, parts)] as const);
    return this.#step(id, "parallel", { branches: Object.fromEntries(lists) }, options, parts);
  }

  /** Runs one list of Steps, or none, whose output is then `null`. */
  branch<Id extends string, Taken, O extends Option = never>(
    id: Id,
    choose: (cases: Cases<R>) => { readonly types?: { output: Taken } },
    options?: Options<R, O>,
  ): Next<R, IsTop, Id, Taken, O> {
    const chosen = choose(new CaseList(new Draft({ cases: [] }, undefined)));
    return this.#step(id, "branch", draftOf(chosen).fields, options, [chosen]);
  }

  /** Runs the Steps for each item. Its output is a list of theirs, in the items' order. */
  foreach<
    Id extends string,
    E extends Expression<readonly unknown[]>,
    Each,
    const As extends string = "item",
    Rule extends Foreach["onItemFailure"] = "fail",
    O extends Option | "as" | "concurrency" | "onItemFailure" = never,
  >(
    id: Id,
    items: Given<R, E>,
    body: Body<Within<R, Record<NoInfer<As>, ItemOf<Resolved<E>>> & { index: number }>, Each>,
    options?: Options<R, O> & { as?: As; concurrency?: number; onItemFailure?: Rule },
  ): Next<R, IsTop, Id, (Each | (Rule extends "record" ? { error: Failure } : never))[], O> {
    const parts: object[] = [];
    return this.#step(id, "foreach", { items: valueFrom(items), steps: listOf(body, parts) }, options, parts);
  }

  /** Runs the Steps until the condition holds after them. `previous` is `initial`, then the last iteration's output. */
  loop<Id extends string, Inner, Last, O extends Option | "initial" | "maxIterations" = never>(
    id: Id,
    body: (steps: Steps<InLoop<R>>) => Listed<Inner, Last>,
    until: (refs: Refs<Inner>) => Test,
    options?: Options<R, O> & { maxIterations?: number; initial?: Given<R, Expression<unknown>> },
  ): Next<R, IsTop, Id, Last, O> {
    const parts: object[] = [];
    const fields = { steps: listOf(body, parts), until: conditionFrom(until), initial: valueFrom(options?.initial) };
    return this.#step(id, "loop", fields, options, parts);
  }

  /** Reshapes values. */
  map<Id extends string, E, O extends Option = never>(
    id: Id,
    value: Given<R, E>,
    options?: Options<R, O>,
  ): Next<R, IsTop, Id, Resolved<E>, O> {
    return this.#step(id, "map", { value: valueFrom(value) }, options);
  }

  sleep<Id extends string, O extends Option = never>(
    id: Id,
    seconds: Given<R, Expression<number>>,
    options?: Options<R, O>,
  ): Next<R, IsTop, Id, null, O> {
    return this.#step(id, "sleep", { seconds: valueFrom(seconds) }, options);
  }

  /** Waits for the event with this name. Its output is the event's payload. */
  wait<Id extends string, O extends Option = never>(
    id: Id,
    event: Given<R, Expression<string>>,
    options?: Options<R, O>,
  ): Next<R, IsTop, Id, unknown, O> {
    return this.#step(id, "wait", { event: valueFrom(event) }, options);
  }

  /** Asks a person. Its output is the answer. */
  human<Id extends string, O extends Option = never>(
    id: Id,
    question: Given<R, Expression<string>>,
    options?: Options<R, O>,
  ): Next<R, IsTop, Id, unknown, O> {
    return this.#step(id, "human", { question: valueFrom(question) }, options);
  }

  #step<Result>(
    id: string,
    kind: Step["kind"],
    fields: object,
    options: { when?: unknown } = {},
    parts: unknown[] = [],
  ): Result {
    const step = { ...options, id, kind, ...fields, when: conditionFrom(options.when) };
    return this.next(draftOf(this).adding("steps", [step], parts));
  }
}

/** The Steps that a callback adds. Its builder joins `parts`, for the tools in them. */
function listOf(body: (steps: never) => object, parts: object[]): unknown {
  const list = body(new WorkflowBuilder(new Draft({ steps: [] }, undefined)) as never);
  parts.push(list);
  return draftOf(list).fields.steps;
}

class CaseList extends Builder {
  declare readonly types?: { output: never };

  when(test: unknown, body: (steps: never) => object): this {
    const parts: object[] = [];
    return this.next(draftOf(this).adding("cases", [{ when: conditionFrom(test), steps: listOf(body, parts) }], parts));
  }

  otherwise(body: (steps: never) => object): this {
    const parts: object[] = [];
    return this.next(draftOf(this).with({ otherwise: listOf(body, parts) }, parts));
  }
}

export function workflow(name: string, { registry }: { registry?: ToolRegistry } = {}): WorkflowBuilder {
  return new WorkflowBuilder(new Draft({ kind: "workflow", name }, registry));
}
