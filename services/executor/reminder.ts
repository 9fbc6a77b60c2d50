import { messageOf } from "../../core/check.js";
import { clip } from "../../core/content.js";
import { reminderOf, type Fact } from "../../core/memory.js";
import type { Failure } from "../../gen/runnel/v1/record.js";
import type { AgentLoopOptions } from "./agent-loop.js";
import { factsOf } from "./memory.js";

/** Memory is read for a Run's first model call, and again once a summary has taken its place. */
export class Reminder {
  #facts: Fact[] | Failure | "pending" | undefined;

  constructor(private readonly options: AgentLoopOptions) {}

  /** Its facts are shown to an agent that can remember or forget. */
  get isDue(): boolean {
    const { runtime, run, toolbox } = this.options;
    const has = (name: string) => toolbox.tools.has(name) && toolbox.tools.get(name) === runtime.ownTools.get(name);
    return !run.reminded && run.state.scope.principal !== "" && (has("remember") || has("forget"));
  }

  /** What to tell the model. `onReady` follows an `undefined`. */
  text(): string | Failure | undefined {
    const { runtime, run, history, onReady } = this.options;
    if (!this.isDue || !runtime.memory) return "";
    if (!this.#facts) {
      const { tenant, principal } = run.state.scope;
      this.#facts = "pending";
      void factsOf(runtime.memory, { tenant, principal, runId: run.runId })
        .catch((error: unknown) => ({ code: "MemoryUnavailable", message: clip(messageOf(error), 1000) }))
        .then((facts) => (this.#facts = facts))
        .then(onReady);
    }
    if (this.#facts === "pending") return undefined;
    return Array.isArray(this.#facts) ? reminderOf(this.#facts, history.conversation.memory) : this.#facts;
  }

  /** The Run may change its memory before it is next due. */
  forget(): void {
    this.#facts = undefined;
  }
}
