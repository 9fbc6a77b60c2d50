import type { ModelSettings } from "../core/model.js";
import type { AgentSpec } from "../core/spec/schema.js";
import { parseSpec } from "../core/spec/version.js";
import type { ToolRegistry } from "../services/executor/tools/registry.js";
import type { Tool } from "../services/executor/tools/tool.js";

/** Each method gives a new builder, so that one can be the base of several Specs. */
export class AgentBuilder {
  readonly #spec: Partial<AgentSpec>;
  readonly #registry: ToolRegistry | undefined;

  constructor(spec: Partial<AgentSpec>, registry: ToolRegistry | undefined) {
    this.#spec = spec;
    this.#registry = registry;
  }

  description(description: string): AgentBuilder {
    return this.#with({ description });
  }

  /** The system prompt. */
  instructions(instructions: string): AgentBuilder {
    return this.#with({ instructions });
  }

  model(name: string, settings?: ModelSettings): AgentBuilder {
    return this.#with({ model: settings ? { name, settings } : name });
  }

  /** Adds tools. The Spec holds only their names; a tool itself goes into the registry, if there is one. */
  tools(...tools: (Tool | string)[]): AgentBuilder {
    this.#registry?.register(...tools.filter((tool) => typeof tool !== "string"));
    return this.#with({ tools: [...(this.#spec.tools ?? []), ...tools.map(nameOf)] });
  }

  /** Adds calls that need approval, besides destructive ones: `@write`, `@all`, or tools. */
  approvalSelectors(...selectors: (Tool | string)[]): AgentBuilder {
    return this.#with({ approvalSelectors: [...(this.#spec.approvalSelectors ?? []), ...selectors.map(nameOf)] });
  }

  limits(limits: NonNullable<AgentSpec["limits"]>): AgentBuilder {
    return this.#with({ limits: { ...this.#spec.limits, ...limits } });
  }

  /** The Spec, as plain JSON. Throws `SpecValidationError` if it is malformed. */
  build(): AgentSpec {
    return parseSpec(this.#spec);
  }

  #with(fields: Partial<AgentSpec>): AgentBuilder {
    return new AgentBuilder({ ...this.#spec, ...fields }, this.#registry);
  }
}

const nameOf = (tool: Tool | string): string => (typeof tool === "string" ? tool : tool.name);

export function agent(name: string, { registry }: { registry?: ToolRegistry } = {}): AgentBuilder {
  return new AgentBuilder({ name }, registry);
}
