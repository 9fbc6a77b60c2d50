import assert from "node:assert";
import { isDeepStrictEqual } from "node:util";
import { frozen } from "../../core/frozen.js";
import type { ModelRequest } from "../../core/model.js";
import { systemPromptOf } from "../../core/output.js";
import type { Draft } from "../../core/run/draft.js";
import { decideWork } from "../../core/run/work.js";
import { modelsOf } from "../../core/spec/tree.js";
import type { Agent, Model } from "../../core/spec/types.js";
import type { Prompt } from "../../gen/runnel/v1/record.js";
import type { History } from "./history.js";
import type { Permit } from "./permit.js";
import { isPriced } from "./pricing.js";
import type { RunCopy } from "./run-copy.js";
import type { Runtime } from "./runtime.js";
import type { Toolbox } from "./toolbox.js";

export interface AgentLoopOptions {
  runtime: Runtime;
  run: RunCopy;
  spec: Agent;
  history: History;
  toolbox: Toolbox;
  permit: Permit;
}

/** The model's side of an agent's Attempt: what it is sent, when it may be called, and whether its answer fits. */
export class AgentLoop {
  /** The prompt, and the tools that it was made for. */
  #made: { prompt: Prompt; tools: Toolbox["tools"] } | undefined;

  constructor(private readonly options: AgentLoopOptions) {}

  get #prompt(): Prompt {
    const { run, spec, history, toolbox } = this.options;
    if (this.#made?.tools === toolbox.tools) return this.#made.prompt;
    const prompt = {
      system: systemPromptOf(spec, toolbox.notes),
      tools: [...toolbox.tools.values()].map(({ definition }) => definition),
      historyRuns: history.historyRuns,
      historyCut: history.historyCut,
    };
    const stored = run.prompt && isDeepStrictEqual(run.prompt, prompt) ? run.prompt : prompt;
    return (this.#made = { prompt: frozen(stored), tools: toolbox.tools }).prompt;
  }

  #modelAt(index: number): Model {
    const { spec } = this.options;
    return (index > 0 && modelsOf(spec)[index]) || spec.model;
  }

  /** Gives false while the scheduler has not answered. */
  planModelCall(draft: Draft): boolean {
    const { runtime, run, permit } = this.options;
    const model = this.#modelAt(draft.state.modelIndex).name;
    if (draft.state.admission.budgeted && !isPriced(runtime, model)) {
      decideWork(draft, {
        kind: "fail",
        failure: { code: "CostUnknown", message: `The model ${model} has no price, so limits.maxCost cannot be kept.` },
      });
      return true;
    }
    const answer = permit.check(draft.state, model, Object.hasOwn(runtime.modelLimits, model));
    if (answer === "refused") decideWork(draft, { kind: "endAttempt", reason: "throttled" });
    else if (answer === "granted")
      decideWork(draft, {
        kind: "startModelCall",
        model,
        prompt: run.prompt === this.#prompt ? undefined : this.#prompt,
      });
    return answer !== "asked";
  }

  checkOutput(draft: Draft): void {
    const { run, spec } = this.options;
    const drafted = draft.records.findLast(({ body }) => body?.$case === "modelCallFinished")?.body;
    const stored = run.transcript.entries.at(-1);
    const reply =
      drafted?.$case === "modelCallFinished" ? drafted.value : stored?.role === "assistant" ? stored.reply : undefined;
    assert(reply && spec.outputSchema, `Run ${run.runId} has no answer to check`);
    decideWork(draft, { kind: "checkOutput", schema: spec.outputSchema, reply: reply.text });
  }

  request(): ModelRequest {
    const { run, history } = this.options;
    const { name, settings = {} } = this.#modelAt(run.state.modelIndex);
    for (const entry of run.transcript.entries.slice(history.ownEntries)) history.conversation.add(entry);
    history.ownEntries = run.transcript.entries.length;
    const { system, tools } = this.#prompt;
    return {
      model: name,
      settings: frozen(settings),
      system,
      tools,
      messages: history.conversation.messages.slice(),
    };
  }
}
