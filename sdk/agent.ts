import type { z } from "zod";
import type { ModelSettings } from "../core/model.js";
import type { OutsideToolSpec } from "../core/spec/outside-tools.js";
import type { AgentSpec, WorkflowSpec } from "../core/spec/schema.js";
import type { Agent, JsonSchema, Model, Skill, Workflow } from "../core/spec/types.js";
import type { ToolRegistry } from "../services/executor/tools/registry.js";
import type { Tool } from "../services/executor/tools/tool.js";
import { Draft, SpecBuilder, draftOf, entryOf, jsonSchemaOf, type TypeOf } from "./draft.js";

/** A child, built or not. */
export type AgentLike = AgentSpec | SpecBuilder<Agent, unknown, unknown>;
export type WorkflowLike = WorkflowSpec | SpecBuilder<Workflow, unknown, unknown>;

export class AgentBuilder<Output = string> extends SpecBuilder<Agent, unknown, Output> {
  /** The system prompt. */
  instructions(instructions: string): this {
    return this.next(draftOf(this).with({ instructions }));
  }

  model(name: string, settings?: ModelSettings): this {
    return this.#withModel({ name, settings });
  }

  /** Adds models to try, in order, when a call to the one before fails. */
  fallbacks(...models: (string | Model)[]): this {
    return this.#withModel({ fallbacks: [...(this.#model.fallbacks ?? []), ...models] });
  }

  get #model() {
    return (draftOf(this).fields.model ?? {}) as { fallbacks?: unknown[] };
  }

  #withModel(fields: object): this {
    return this.next(draftOf(this).with({ model: { ...this.#model, ...fields } }));
  }

  /** Adds instructions that the model loads when it needs them. */
  skills(...skills: Skill[]): this {
    return this.next(draftOf(this).adding("skills", skills));
  }

  compaction(compaction: NonNullable<AgentSpec["compaction"]>): this {
    return this.next(draftOf(this).with({ compaction }));
  }

  /** Adds tools and workflows. The Spec holds only a code tool's name; the tool goes into the registry, if there is one. */
  tools(...tools: (Tool | string | OutsideToolSpec | WorkflowLike)[]): this {
    return this.next(draftOf(this).adding("tools", tools.map(entryOf), tools));
  }

  /** Adds agents that the model may hand a task to. Their tools must be among this agent's. */
  subagents(...agents: AgentLike[]): this {
    return this.next(draftOf(this).adding("subagents", agents.map(entryOf), agents));
  }

  /** Makes the answer JSON that fits this schema. */
  outputSchema<Schema extends z.ZodType | JsonSchema>(schema: Schema): AgentBuilder<TypeOf<Schema>> {
    return this.next(draftOf(this).with({ outputSchema: jsonSchemaOf(schema, "outputSchema") }));
  }
}

export function agent(name: string, { registry }: { registry?: ToolRegistry } = {}): AgentBuilder {
  return new AgentBuilder(new Draft({ name }, registry));
}
