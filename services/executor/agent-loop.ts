import assert from "node:assert";
import { isDeepStrictEqual } from "node:util";
import { textOf } from "../../core/content.js";
import { frozen } from "../../core/frozen.js";
import type { ModelRequest } from "../../core/model.js";
import { systemPromptOf } from "../../core/output.js";
import type { Draft } from "../../core/run/draft.js";
import { sizeOf } from "../../core/run/record-size.js";
import { decideWork, deliverable } from "../../core/run/work.js";
import { modelsOf } from "../../core/spec/tree.js";
import type { Agent, Model } from "../../core/spec/types.js";
import { BYTES_PER_TOKEN, tokensIn } from "../../core/tokens.js";
import type { Failure, ModelCallStarted, Prompt } from "../../gen/runnel/v1/record.js";
import { Compactor, type Sizing } from "./compactor.js";
import type { History } from "./history.js";
import type { Permit } from "./permit.js";
import { isPriced } from "./pricing.js";
import { Reminder } from "./reminder.js";
import type { RunCopy } from "./run-copy.js";
import type { Runtime } from "./runtime.js";
import { statedWindowOf } from "./stated-windows.js";
import type { Toolbox } from "./toolbox.js";

/** Needs no pass over the text. */
const tokensAtMost = ({ length }: string): number => (length * 3) / BYTES_PER_TOKEN;

export interface AgentLoopOptions {
  runtime: Runtime;
  run: RunCopy;
  spec: Agent;
  history: History;
  toolbox: Toolbox;
  permit: Permit;
  /** Something that a plan was waiting for is known now. */
  onReady: () => void;
}

/** The model's side of an agent's Attempt: what it is sent, when it may be called, and whether its answer fits. */
export class AgentLoop {
  readonly compactor: Compactor;
  readonly #reminder: Reminder;
  /** The prompt, and what it was made for. */
  #made: { prompt: Prompt; tokens: number; tools: Toolbox["tools"]; hasHandles: boolean } | undefined;
  /** As the latest call was planned. */
  #sizing: Sizing | undefined;

  constructor(private readonly options: AgentLoopOptions) {
    this.compactor = new Compactor(options.spec, options.run, options.history);
    this.#reminder = new Reminder(options);
  }

  /** Gives false while it waits: for the scheduler, for memory, or for the draft to be stored. */
  planModelCall(draft: Draft): boolean {
    const { runtime, run, permit } = this.options;
    const model = this.#modelAt(draft.state.modelIndex).name;
    if (draft.state.admission.budgeted && !isPriced(runtime, model)) {
      const message = `The model ${model} has no price, so limits.maxCost cannot be kept.`;
      decideWork(draft, { kind: "fail", failure: { code: "CostUnknown", message } });
      return true;
    }
    const call = this.#nextCall(draft, model);
    if (!call) return false;
    if ("code" in call) {
      decideWork(draft, { kind: "fail", failure: call });
      return true;
    }
    const answer = permit.check(draft.state, model, Object.hasOwn(runtime.modelLimits, model));
    if (answer === "refused") decideWork(draft, { kind: "endAttempt", reason: "throttled" });
    else if (answer === "granted") {
      const { prompt } = this.#prompt;
      const { memory, compaction } = call;
      const changed = run.prompt === prompt ? undefined : prompt;
      decideWork(draft, { kind: "startModelCall", model, prompt: changed, memory, compaction });
    }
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

  /** For the call whose start has just been stored. */
  request(): ModelRequest {
    const { run, history } = this.options;
    const { name: model, settings = {} } = this.#modelAt(run.state.modelIndex);
    const { system, tools } = this.#prompt.prompt;
    history.conversation.catchUp(run.runId, run.transcript);
    this.#reminder.forget();
    const compaction = run.state.modelCall?.compaction;
    if (!compaction)
      return { model, settings: frozen(settings), system, tools, messages: history.conversation.messages.slice() };
    assert(this.#sizing, "a compaction starts without a plan");
    // The Spec's settings, such as a short limit or a stop word, are for replies and would cut a summary.
    return { model, settings: {}, ...this.compactor.request(compaction, this.#sizing) };
  }

  #nextCall(draft: Draft, model: string): Pick<ModelCallStarted, "memory" | "compaction"> | Failure | undefined {
    const { runtime, run, spec, history, onReady } = this.options;
    const statedTokens = (spec.compaction || undefined)?.contextTokens ?? statedWindowOf(runtime, model);
    if (statedTokens instanceof Promise) return void statedTokens.then(onReady);
    history.conversation.catchUp(run.runId, run.transcript);
    const memory = this.#reminder.text();
    if (typeof memory !== "string") return memory;
    const sizing = (this.#sizing = { model, statedTokens, promptTokens: this.#prompt.tokens + tokensIn(memory) });
    const coming = this.#coming(draft);
    const due = this.compactor.mayBeDue(draft.state, sizing, coming.tokens);
    if (!due && !coming.changesPrompt) return { memory, compaction: undefined };
    // The rare call that depends on what is in the draft is planned once that is stored.
    decideWork(draft, { kind: "deliverMessages" });
    if (draft.records.length > 0) return undefined;
    const compaction = due ? this.compactor.plan(draft.state, sizing) : undefined;
    return { memory: compaction ? "" : memory, compaction };
  }

  /** What joins the conversation with this draft. */
  #coming({ records, state }: Draft): { tokens: number; changesPrompt: boolean } {
    const { transcript } = this.options.run;
    const { conversation } = this.options.history;
    const results = transcript.earlyResults().flatMap((entry) => (entry.role === "tool" ? entry.result : []));
    let tokens = 0;
    let changesPrompt = false;
    for (const { body } of records) {
      if (body?.$case === "toolCallFinished") results.push(body.value);
      else if (body?.$case === "modelCallFinished") {
        tokens += sizeOf(body) / BYTES_PER_TOKEN;
        changesPrompt ||= body.value.compaction !== undefined;
      }
    }
    for (const { name, result } of results) {
      tokens += tokensAtMost(textOf(result));
      changesPrompt ||= !conversation.hasHandles && conversation.isPreviewed(name, textOf(result));
    }
    for (const seq of deliverable(state)) tokens += tokensAtMost(textOf(transcript.keptAt(seq)));
    return { tokens, changesPrompt };
  }

  get #prompt() {
    const { run, spec, history, toolbox } = this.options;
    const { hasHandles } = history.conversation;
    if (this.#made?.tools === toolbox.tools && this.#made.hasHandles === hasHandles) return this.#made;
    const system = systemPromptOf(spec, toolbox.notes);
    const tools = [...toolbox.tools.values(), ...(hasHandles ? [toolbox.reader] : [])].map((tool) => tool.definition);
    const prompt = { system, tools, historyRuns: history.historyRuns, historyCut: history.historyCut };
    return (this.#made = {
      prompt: frozen(run.prompt && isDeepStrictEqual(run.prompt, prompt) ? run.prompt : prompt),
      tokens: tools.reduce(
        (sum, it) => sum + tokensIn(it.description) + tokensIn(it.inputSchemaJson),
        tokensIn(system),
      ),
      tools: toolbox.tools,
      hasHandles,
    });
  }

  #modelAt(index: number): Model {
    const { spec } = this.options;
    return (index > 0 && modelsOf(spec)[index]) || spec.model;
  }
}
