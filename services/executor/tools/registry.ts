import { InvalidArgument } from "../../../core/errors.js";
import { BUILTIN_TOOL_NAMES } from "../../../core/spec/names.js";
import type { Tool } from "./tool.js";

/** The code tools that a process serves, by name. A running session serves a tool as soon as it is registered. */
export class ToolRegistry {
  readonly #tools = new Map<string, Tool>();
  readonly #listeners = new Set<() => void>();

  register(...tools: Tool[]): this {
    for (const tool of tools) {
      if (typeof (tool as Partial<Tool> | undefined)?.digest !== "string")
        throw new InvalidArgument("A tool must be made with `tool({ ... })`.");
      if (BUILTIN_TOOL_NAMES.some((name) => name === tool.name))
        throw new InvalidArgument(`${tool.name} is the name of a built-in tool.`);
      if ((this.#tools.get(tool.name) ?? tool) !== tool)
        throw new InvalidArgument(`Two different tools are named ${tool.name}.`);
      this.#tools.set(tool.name, tool);
    }
    for (const listener of this.#listeners) listener();
    return this;
  }

  get(name: string): Tool | undefined {
    return this.#tools.get(name);
  }

  get tools(): Tool[] {
    return [...this.#tools.values()];
  }

  /** Gives what ends the subscription. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}
