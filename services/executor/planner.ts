import assert from "node:assert";
import { isDeepStrictEqual } from "node:util";
import { valueOf } from "../../core/content.js";
import type { ModelRequest } from "../../core/model.js";
import type { Draft } from "../../core/run/draft.js";
import { owed } from "../../core/run/owed.js";
import { decideWork } from "../../core/run/work.js";
import type { Spec } from "../../core/spec/schema.js";
import type { Prompt, ToolCall } from "../../gen/runnel/v1/record.js";
import type { History } from "./history.js";
import { consult, type Ruled } from "./policy.js";
import { Router, type Routed } from "./router.js";
import type { RunCopy } from "./run-copy.js";
import type { Runtime } from "./runtime.js";

export interface PlannerOptions {
  runtime: Runtime;
  run: RunCopy;
  spec: Spec;
  history: History;
  /** Something that a plan was waiting for is known now. */
  onReady: () => void;
}

/** Turns what a Run is owed into the Records that start it, with what only an executor knows: tools and policy. */
export class Planner {
  readonly router: Router;
  readonly #options: PlannerOptions;
  readonly #routes = new Map<number, Routed | "pending">();
  #admitted: Ruled | "pending" | undefined;
  #prompt: Prompt;
  #entriesShown = 0;

  constructor(options: PlannerOptions) {
    const { runtime, run, spec, history } = options;
    this.#options = options;
    this.router = new Router(runtime, spec);
    const tools = [...this.router.tools.values()].map(({ definition }) => definition);
    const prompt = {
      system: spec.instructions ?? "",
      tools,
      historyRuns: history.historyRuns,
      historyCut: history.historyCut,
    };
    this.#prompt = run.prompt && isDeepStrictEqual(run.prompt, prompt) ? run.prompt : prompt;
  }

  /** Adds all that can start now. Gives false if more may follow once a policy has answered. */
  plan(draft: Draft): boolean {
    for (;;) {
      const { headSeq } = draft.state;
      let complete = true;
      for (const effect of owed(draft.state)) {
        if (effect.kind === "record") draft.addOwed();
        else if (!(effect.kind === "callModel" ? this.#planModelCall(draft) : this.#planCall(draft, effect.call.call)))
          complete = false;
      }
      if (draft.state.headSeq === headSeq) return complete;
    }
  }

  /** What a call that has been recorded as started runs. */
  takeRouted(call: number): NonNullable<Routed["run"]> {
    const routed = this.#routes.get(call);
    assert(typeof routed === "object" && routed.run, `call ${call} has no route`);
    this.#routes.delete(call);
    return routed.run;
  }

  request(): ModelRequest {
    const { run, spec, history } = this.#options;
    for (const entry of run.transcript.entries.slice(this.#entriesShown)) history.conversation.add(entry);
    this.#entriesShown = run.transcript.entries.length;
    this.#routes.clear();
    const { system, tools } = this.#prompt;
    return {
      model: spec.model.name,
      settings: spec.model.settings ?? {},
      system,
      tools,
      messages: history.conversation.messages.slice(),
    };
  }

  #planModelCall(draft: Draft): boolean {
    const { run, spec } = this.#options;
    const ruling = (this.#admitted ??= this.#checkRun(draft));
    if (ruling === "pending") return false;
    if (ruling.verdict === "allow") {
      decideWork(draft, {
        kind: "startModelCall",
        model: spec.model.name,
        prompt: run.prompt === this.#prompt ? undefined : this.#prompt,
      });
    } else {
      decideWork(draft, {
        kind: "fail",
        failure: { code: "PolicyDenied", message: `The policy denied this Run. ${ruling.reason}`.trim() },
      });
    }
    return true;
  }

  #checkRun({ state }: Draft): Ruled | "pending" {
    const { runtime, run } = this.#options;
    const checkRun = runtime.policy?.checkRun?.bind(runtime.policy);
    if (!checkRun || state.turns > 0) return { verdict: "allow", reason: "" };
    const [first] = run.transcript.entries;
    const content = first?.role === "user" ? first.content : run.transcript.keptAt(state.messages[0]?.seq ?? 0);
    const { runId, scope } = state;
    const { specName, versionHash } = state.admission;
    const ruled = consult(
      (signal) => checkRun({ runId, scope, specName, versionHash, input: valueOf(content), signal }),
      runtime.logger,
    );
    return this.#soon(ruled, (known) => (this.#admitted = known));
  }

  #planCall(draft: Draft, number: number): boolean {
    const { transcript } = this.#options.run;
    const call = transcript.openCall(number) ?? draftedCall(draft, number);
    const routed =
      this.#routes.get(number) ??
      this.#soon(this.router.route(draft.state, call), (known) => this.#routes.set(number, known));
    this.#routes.set(number, routed);
    if (routed === "pending") return false;
    const payloadAt = (seq: number) => transcript.keptAt(seq);
    decideWork(draft, {
      kind: "routeCall",
      call: number,
      argumentsJson: call.argumentsJson,
      route: routed.route,
      payloadAt,
    });
    return true;
  }

  #soon<Value>(value: Value | Promise<Value>, keep: (value: Value) => void): Value | "pending" {
    if (!(value instanceof Promise)) return value;
    void value.then(keep).then(this.#options.onReady);
    return "pending";
  }
}

function draftedCall({ records }: Draft, number: number): ToolCall {
  const call = records
    .flatMap(({ body }) => (body?.$case === "modelCallFinished" ? body.value.toolCalls : []))
    .find(({ call }) => call === number);
  assert(call, `call ${number} was never asked for`);
  return call;
}
