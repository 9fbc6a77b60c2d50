import { messageOf } from "../../core/check.js";
import { clip } from "../../core/content.js";
import { READ_TOOL_OUTPUT } from "../../core/preview.js";
import { hasDeclined, type SignIn } from "../../core/run/sign-in.js";
import type { RunState } from "../../core/run/state.js";
import { narrow, permittedTo, type Permitted } from "../../core/spec/narrow.js";
import type { OutsideTool } from "../../core/spec/outside-tools.js";
import { outsideToolsOf, servedToolsOf } from "../../core/spec/tree.js";
import type { Spec } from "../../core/spec/types.js";
import type { Failure } from "../../gen/runnel/v1/record.js";
import { SignInNeeded } from "./mcp/server.js";
import type { RunCopy } from "./run-copy.js";
import type { Runtime } from "./runtime.js";
import type { Served } from "./served/served-tools.js";
import type { Soon } from "./soon.js";
import { WAIT_TOOLS, type WaitTool } from "./tools/builtin.js";
import { childToolsOf } from "./tools/children.js";
import { outputReaderOf } from "./tools/read-output.js";
import { skillLoaderOf } from "./tools/skills.js";
import { offeringOf, type Offering } from "./tools/sources.js";
import type { Tool } from "./tools/tool.js";

type Tools = Map<string, Tool | WaitTool>;
/** What an outside entry stands for, or why that cannot be had. */
type Answer = Offering | SignIn | string;
/** "pending" is followed by `onReady`, and sign-ins by the end of their Waits. */
export type Readiness = "ready" | "pending" | Failure | SignIn[];

const isSignIn = (answer: Answer | undefined): answer is SignIn => typeof answer === "object" && "url" in answer;

const NOTHING: Offering = { tools: [], operators: true };

/** The only tools that a Run is shown or may call. */
export class Toolbox {
  /** A new map whenever they change. */
  tools: ReadonlyMap<string, Tool | WaitTool>;
  /** What the model is told of optional servers that are down. */
  notes: readonly string[] = [];
  /** The calls that need approval. */
  readonly selectors: readonly string[];
  readonly #fixed: Tools = new Map();
  readonly #permitted: Permitted | undefined;
  readonly #outside: OutsideTool[];
  #answers: (Offering | string)[] = [];
  #reader: Tool | undefined;
  #turn = -1;
  #closedWaits = 0;
  #state: Readiness = "ready";

  constructor(
    private readonly runtime: Runtime,
    spec: Spec,
    private readonly run: RunCopy,
    served: ReadonlyMap<string, Served> | undefined,
    private readonly onReady: () => void,
  ) {
    const { scope, admission } = run.state;
    this.#permitted = permittedTo(scope.tenant, runtime.tenantTools);
    this.#outside = outsideToolsOf(spec);
    const offered = (name: string) => runtime.registry.get(name) ?? runtime.ownTools.get(name) ?? served?.get(name);
    for (const name of spec.kind === "workflow" ? [...WAIT_TOOLS.keys(), ...servedToolsOf(spec)] : (spec.tools ?? [])) {
      if (typeof name !== "string") continue;
      const permitted = served?.get(name)?.operators === false ? undefined : this.#permitted;
      const tool = WAIT_TOOLS.get(name) ?? narrow(name, { offered: offered(name), permitted, granted: true });
      if (typeof tool !== "string") this.#fixed.set(name, tool);
    }
    const selectors = [...new Set([...admission.approvalSelectors, ...(spec.approvalSelectors ?? [])])];
    const skills = spec.kind !== "workflow" && spec.skills ? [skillLoaderOf(spec.skills)] : [];
    for (const tool of [...childToolsOf(spec, offered, selectors), ...skills]) this.#fixed.set(tool.name, tool);
    this.selectors = [...runtime.approvalSelectors, ...selectors];
    this.tools = this.#fixed;
  }

  /** Every agent may call it, but is shown it only once it has a handle. */
  get reader(): Tool {
    return (this.#reader ??= outputReaderOf(this.runtime.log, this.run));
  }

  find(name: string): Tool | WaitTool | undefined {
    const reads = name === READ_TOOL_OUTPUT && this.run.state.admission.limits.maxShownBytes > 0;
    return this.tools.get(name) ?? (reads ? this.reader : undefined);
  }

  /** Brings the outside tools up to date, once for each Turn, and again when a sign-in may have ended. */
  resolve(turn: number, state: RunState): Readiness {
    if (this.#outside.length === 0 || this.#state === "pending") return this.#state;
    const signedIn = Array.isArray(this.#state) && state.closedWaits.length !== this.#closedWaits;
    if (turn === this.#turn && !signedIn) return this.#state;
    this.#turn = turn;
    this.#closedWaits = state.closedWaits.length;
    const answers = this.#outside.map((entry) => this.#ask(entry, state));
    if (answers.every((answer): answer is Answer => !(answer instanceof Promise))) return this.#take(answers);
    void Promise.all(answers.map(async (answer) => answer))
      .then((all) => this.#take(all))
      .then(this.onReady);
    return (this.#state = "pending");
  }

  #ask(entry: OutsideTool, state: RunState): Soon<Answer> {
    const why = (error: unknown): Answer => {
      if (!(error instanceof SignInNeeded)) return clip(messageOf(error), 1000);
      return hasDeclined(state, entry.name) ? "The sign-in was declined." : { server: entry.name, url: error.url };
    };
    // Nothing is started or signed in to for a tenant that may use none of it.
    if (entry.kind === "mcp" && !entry.url && this.#permitted?.(`${entry.name}__`, true) === false) return NOTHING;
    try {
      const offering = offeringOf(entry, state, this.runtime);
      return offering instanceof Promise ? offering.catch(why) : offering;
    } catch (error) {
      return why(error);
    }
  }

  #take(given: Answer[]): Readiness {
    const signIns = given.filter(isSignIn);
    if (signIns.length > 0) return (this.#state = signIns);
    const answers = given as (Offering | string)[];
    const toolsOf = (answer: Offering | string | undefined) => (typeof answer === "string" ? answer : answer?.tools);
    if (answers.every((answer, index) => toolsOf(answer) === toolsOf(this.#answers[index])))
      return (this.#state = "ready");
    const tools: Tools = new Map(this.#fixed);
    const notes: string[] = [];
    for (const [index, entry] of this.#outside.entries()) {
      const answer = answers[index] ?? "";
      if (typeof answer !== "string") this.#add(tools, answer);
      else if ("optional" in entry && entry.optional)
        notes.push(`The tools of ${entry.name} are not available now, as its server cannot be used.`);
      else {
        const message = `The tools of ${entry.name} cannot be had: ${answer}`;
        return (this.#state = { code: "ToolServerUnavailable", message });
      }
    }
    this.#answers = answers;
    this.tools = tools;
    this.notes = notes;
    return (this.#state = "ready");
  }

  #add(tools: Tools, { tools: offered, operators, grants }: Offering): void {
    const permitted = operators ? this.#permitted : undefined;
    for (const candidate of offered) {
      const { name } = candidate;
      const tool = narrow(name, { offered: candidate, permitted, granted: grants?.(name) ?? true });
      // A server must not take the name, and so the approvals, of a tool that the Spec names itself.
      if (typeof tool !== "string" && !tools.has(name)) tools.set(name, tool);
    }
  }
}
