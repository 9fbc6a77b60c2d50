import assert from "node:assert";
import { isDeepStrictEqual } from "node:util";
import { frozen } from "../../core/frozen.js";
import type { ModelRequest } from "../../core/model.js";
import { systemPromptOf } from "../../core/output.js";
import type { Draft } from "../../core/run/draft.js";
import { decideWork } from "../../core/run/work.js";
import type { Agent } from "../../core/spec/types.js";
import type { Prompt, ToolDefinition } from "../../gen/runnel/v1/record.js";
import type { History } from "./history.js";
import type { Permit } from "./permit.js";
import type { RunCopy } from "./run-copy.js";
import type { Runtime } from "./runtime.js";

export interface AgentLoopOptions {
  runtime: Runtime;
  run: RunCopy;
  spec: Agent;
  history: History;
  tools: ToolDefinition[];
  permit: Permit;
}

/** The model's side of an agent's Attempt: what it is sent, when it may be called, and whether its answer fits. */
export class AgentLoop {
  readonly #prompt: Prompt;

  constructor(private readonly options: AgentLoopOptions) {
    const { run, spec, history, tools } = options;
    const prompt = {
      system: systemPromptOf(spec),
      tools,
      historyRuns: history.historyRuns,
      historyCut: history.historyCut,
    };
    this.#prompt = frozen(run.prompt && isDeepStrictEqual(run.prompt, prompt) ? run.prompt : prompt);
  }

  /** Gives false while the scheduler has not answered. */
  planModelCall(draft: Draft): boolean {
    const { runtime, run, spec, permit } = this.options;
    const model = spec.model.name;
    if (draft.state.admission.budgeted && !runtime.prices.has(model)) {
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
    const { run, spec, history } = this.options;
    for (const entry of run.transcript.entries.slice(history.ownEntries)) history.conversation.add(entry);
    history.ownEntries = run.transcript.entries.length;
    const { system, tools } = this.#prompt;
    return {
      model: spec.model.name,
      settings: frozen(spec.model.settings ?? {}),
      system,
      tools,
      messages: history.conversation.messages.slice(),
    };
  }
}
