import { messageOf } from "../../core/check.js";
import { clip } from "../../core/content.js";
import { READ_TOOL_OUTPUT } from "../../core/preview.js";
import { narrow, permittedTo, type Permitted } from "../../core/spec/narrow.js";
import type { OutsideTool } from "../../core/spec/outside-tools.js";
import { outsideToolsOf, servedToolsOf } from "../../core/spec/tree.js";
import type { Spec } from "../../core/spec/types.js";
import type { Failure } from "../../gen/runnel/v1/record.js";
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
type Answer = Offering | string;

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
  #answers: Answer[] = [];
  #reader: Tool | undefined;
  #turn = -1;
  #state: "ready" | "pending" | Failure = "ready";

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

  /** Brings the outside tools up to date, once for each Turn. `onReady` follows a "pending". */
  resolve(turn: number): "ready" | "pending" | Failure {
    if (this.#outside.length === 0 || turn === this.#turn || this.#state === "pending") return this.#state;
    this.#turn = turn;
    const answers = this.#outside.map((entry) => this.#ask(entry));
    if (answers.every((answer): answer is Answer => !(answer instanceof Promise))) return this.#take(answers);
    void Promise.all(answers.map(async (answer) => answer))
      .then((all) => this.#take(all))
      .then(this.onReady);
    return (this.#state = "pending");
  }

  #ask(entry: OutsideTool): Soon<Answer> {
    const why = (error: unknown): string => clip(messageOf(error), 1000);
    try {
      const offering = offeringOf(entry, this.run.state.scope, this.runtime);
      return offering instanceof Promise ? offering.catch(why) : offering;
    } catch (error) {
      return why(error);
    }
  }

  #take(answers: Answer[]): "ready" | Failure {
    const toolsOf = (answer: Answer | undefined) => (typeof answer === "string" ? answer : answer?.tools);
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
