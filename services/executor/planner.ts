import assert from "node:assert";
import { valueOf } from "../../core/content.js";
import { RUN_BYTES_MAX, RUN_TOO_LARGE } from "../../core/limits.js";
import type { ModelRequest } from "../../core/model.js";
import type { Draft } from "../../core/run/draft.js";
import { nextTurnOf } from "../../core/run/evolve-turns.js";
import { endingOf, owed, type Effect } from "../../core/run/owed.js";
import type { OpenCall } from "../../core/run/state.js";
import { decideWork } from "../../core/run/work.js";
import { copyOfScope } from "../../core/scope.js";
import type { Spec } from "../../core/spec/types.js";
import { callsIn } from "../../core/transcript.js";
import { Advance } from "../../core/workflow/advance.js";
import type * as record from "../../gen/runnel/v1/record.js";
import { AgentLoop } from "./agent-loop.js";
import type { Compactor } from "./compactor.js";
import type { History } from "./history.js";
import type { Permit } from "./permit.js";
import { consult, type Ruled } from "./policy.js";
import type { ProgramLink } from "./program-link.js";
import { Router, type Routed } from "./router.js";
import type { RunCopy } from "./run-copy.js";
import type { Runtime } from "./runtime.js";
import type { Places } from "./served/places.js";
import type { Served } from "./served/served-tools.js";
import { Toolbox } from "./toolbox.js";
import { isProgramTool } from "./tools/run-code.js";

export interface PlannerOptions {
  runtime: Runtime;
  run: RunCopy;
  spec: Spec;
  history: History;
  permit: Permit;
  served: { places: Places; tools: ReadonlyMap<string, Served> } | undefined;
  programs: ReadonlyMap<number, ProgramLink>;
  /** Something that a plan was waiting for is known now. */
  onReady: () => void;
}

/** Turns what a Run is owed into the Records that start it, with what only an executor knows: tools and policy. */
export class Planner {
  readonly #options: PlannerOptions;
  readonly #toolbox: Toolbox;
  readonly #router: Router;
  readonly #loop: AgentLoop | undefined;
  /** A draft that is not stored may have given a call's number to another, so the call itself is kept to compare. */
  readonly #routes = new Map<number, { call: record.ToolCall; routed: Routed | "pending" }>();
  #admitted: Ruled | "pending" | undefined;
  #advance: Advance | undefined;

  constructor(options: PlannerOptions) {
    const { runtime, run, spec, served, onReady } = options;
    this.#options = options;
    const toolbox = (this.#toolbox = new Toolbox(runtime, spec, run, served?.tools, onReady));
    this.#router = new Router(runtime, toolbox);
    this.#loop = spec.kind === "workflow" ? undefined : new AgentLoop({ toolbox, ...options, spec });
  }

  /** An unknown tool runs nothing, so it need not wait for any other. A program keeps its place if it could write. */
  readonly effectOf = (name: string): record.Effect => {
    const { tools } = this.#toolbox;
    const tool = tools.get(name);
    if (!this.#loop || !isProgramTool(tool)) return tool?.effect ?? "read";
    return [...tools.values()].every(({ effect }) => effect === "read") ? "read" : "write";
  };

  /** Adds all that can start now. Gives false if more may follow, once a policy has answered or in the next Commit. */
  plan(draft: Draft): boolean {
    for (const number of this.#routes.keys())
      if (!draft.state.calls.some(({ call }) => call === number) && number <= draft.state.callCount)
        this.#routes.delete(number);
    this.#options.served?.places.review(draft.state);
    for (const link of this.#options.programs.values()) link.request(draft, this.effectOf);
    for (;;) {
      const { headSeq } = draft.state;
      let complete = true;
      for (const effect of owed(draft.state)) if (draft.state.held && !this.#plan(draft, effect)) complete = false;
      if (draft.state.headSeq === headSeq) return complete;
    }
  }

  /** What a call that has been recorded as started runs. */
  runOf(call: number): NonNullable<Routed["run"]> {
    const routed = this.#routes.get(call)?.routed;
    assert(typeof routed === "object" && routed.run, `call ${call} has no route`);
    return routed.run;
  }

  request(): ModelRequest {
    assert(this.#loop, "a workflow calls no model");
    return this.#loop.request();
  }

  get compactor(): Compactor | undefined {
    return this.#loop?.compactor;
  }

  #plan(draft: Draft, effect: Effect): boolean {
    const { run, spec } = this.#options;
    if (effect.kind === "record") draft.addOwed();
    else if (draft.isFull) return false;
    else if (effect.kind === "routeCall") return this.#planCall(draft, effect.call);
    else if (effect.kind === "checkOutput") this.#loop?.checkOutput(draft);
    else {
      if (run.bytes > RUN_BYTES_MAX) {
        decideWork(draft, { kind: "fail", failure: { code: "LimitExceeded", message: RUN_TOO_LARGE } });
        return true;
      }
      const ruling = (this.#admitted ??= this.#checkRun(draft));
      if (ruling === "pending") return false;
      if (ruling.verdict !== "allow") {
        decideWork(draft, {
          kind: "fail",
          failure: { code: "PolicyDenied", message: `The policy denied this Run. ${ruling.reason}`.trim() },
        });
        return true;
      }
      const tools = this.#toolsFor(draft, spec.kind === "workflow" ? 0 : nextTurnOf(draft.state));
      if (tools !== "ready") return tools === "parked";
      if (spec.kind === "workflow") {
        if (this.#advance?.draft !== draft) this.#advance = new Advance(draft, spec, run.stepResults, this.effectOf);
        return this.#advance.run();
      } else return this.#loop?.planModelCall(draft) ?? true;
    }
    return true;
  }

  #toolsFor(draft: Draft, turn: number): "ready" | "pending" | "parked" {
    const state = this.#toolbox.resolve(turn, draft.state);
    if (typeof state === "string") return state;
    if (!Array.isArray(state)) decideWork(draft, { kind: "fail", failure: state });
    else if (!endingOf(draft.state)) for (const signIn of state) decideWork(draft, { kind: "awaitSignIn", ...signIn });
    return Array.isArray(state) ? "parked" : "pending";
  }

  #checkRun({ state }: Draft): Ruled | "pending" {
    const { runtime, run } = this.#options;
    const checkRun = runtime.policy?.checkRun?.bind(runtime.policy);
    if (!checkRun || state.turns + state.stepCount > 0) return { verdict: "allow", reason: "" };
    const [first] = run.transcript.entries;
    const content = first?.role === "user" ? first.content : run.transcript.keptAt(state.messages[0]?.seq ?? 0);
    const { runId } = state;
    const scope = copyOfScope(state.scope);
    const { specName, versionHash } = state.admission;
    const ruled = consult(
      (signal) => checkRun({ runId, scope, specName, versionHash, input: valueOf(content), signal }),
      runtime.logger,
    );
    return this.#soon(ruled, (known) => (this.#admitted = known));
  }

  #planCall(draft: Draft, { call: number, name, parent }: OpenCall): boolean {
    if (endingOf(draft.state)) return true;
    // Since `owed` listed it, its program may have been refused, which ends the program's calls too.
    if (parent !== 0 && !draft.state.calls.some(({ call }) => call === number)) return true;
    if (this.#options.programs.get(parent)?.hasFailed) return false;
    const tools = this.#toolsFor(draft, draft.state.turns);
    if (tools !== "ready") return tools === "parked";
    // A second program, waiting for a slot, would keep the Run from parking and so the first from giving up its own.
    const isProgram = this.#loop && parent === 0 && isProgramTool(this.#toolbox.tools.get(name));
    if (isProgram && draft.state.calls.some((open) => open.name === name && open.call < number)) return true;
    const { transcript } = this.#options.run;
    const call = transcript.openCall(number) ?? draft.records.flatMap(callsIn).find((asked) => asked.call === number);
    assert(call, `call ${number} was never asked for`);
    let known = this.#routes.get(number);
    if (known?.call.name !== call.name || known.call.argumentsJson !== call.argumentsJson) {
      const entry: typeof known = (known = { call, routed: "pending" });
      entry.routed = this.#soon(this.#router.route(draft.state, call, parent), (routed) => (entry.routed = routed));
      this.#routes.set(number, entry);
    }
    if (known.routed === "pending") return false;
    const payloadAt = (seq: number) => transcript.keptAt(seq);
    const { served } = this.#options;
    const tool = served?.tools.get(call.name);
    const gate = served && tool && known.routed.run?.tool === tool ? served.places.gate(number, tool) : undefined;
    decideWork(draft, {
      kind: "routeCall",
      call: number,
      argumentsJson: call.argumentsJson,
      route: known.routed.route,
      payloadAt,
      mayStart: gate?.mayStart,
    });
    return !gate?.isAsking;
  }

  #soon<Value>(value: Value | Promise<Value>, keep: (value: Value) => void): Value | "pending" {
    if (!(value instanceof Promise)) return value;
    void value.then(keep).then(this.#options.onReady);
    return "pending";
  }
}
