import type { AgentSpec, Client, DispatchOptions, Policy, Scope } from "../../sdk/index.js";
import type { Request, Script } from "./script.js";
import { Run } from "./run.js";

/** One start of a tool. */
export interface Effect {
  name: string;
  input: any;
  id: string;
  runId: string;
  scope: Scope;
  /** Of the executor that ran it. */
  pid: number;
  /** Resolves when the body has answered, or the executor has given up or died. */
  closed: Promise<unknown>;
}

/** What it throws is the tool's error. */
export type ToolBody = (input: any, effect: Effect) => unknown;

export interface AgentOptions extends Partial<Omit<AgentSpec, "tools" | "model">> {
  /** The tools that the Spec grants, named as in tools.mjs. A list is for built-in tools, and for those that say "ok". */
  tools?: Record<string, ToolBody | undefined> | string[];
  /** The name that its script is found by. Unique unless set. */
  model?: string;
  /** Needs a deployment with `policy: true`. */
  policy?: Policy;
}

/** A Spec, with the script of its model and its tools and all that they have been asked. */
export class Agent {
  readonly spec: AgentSpec & { model: string };
  readonly requests: Request[] = [];
  readonly effects: Effect[] = [];
  readonly bodies: Record<string, ToolBody | undefined>;
  readonly policy: Policy | undefined;
  #hash: string | undefined;

  constructor(
    private readonly client: Client,
    readonly script: Script,
    { name, tools = [], policy, ...spec }: AgentOptions & { name: string },
  ) {
    this.bodies = Array.isArray(tools) ? {} : tools;
    this.policy = policy;
    this.spec = { name, model: name, tools: Array.isArray(tools) ? tools : Object.keys(tools), ...spec };
  }

  async publish(): Promise<string> {
    return (this.#hash ??= (await this.client.publish(this.spec)).hash);
  }

  async dispatch(options: DispatchOptions = {}): Promise<Run> {
    const { runId } = await this.client.dispatch(await this.publish(), { input: "Go.", ...options });
    return new Run(this.client, runId, options.scope);
  }

  /** Dispatches, and gives the report once the Run has settled. */
  async run(options?: DispatchOptions) {
    return (await this.dispatch(options)).settled();
  }

  /** The tool results in the latest request. */
  get results(): string[] {
    return this.requests.at(-1)!.messages.flatMap(({ role, content }) => (role === "tool" ? content : []));
  }
}
