import { afterAll, beforeAll, onTestFinished } from "vitest";
import { z } from "zod";
import { localStore, session, tool, ToolRegistry } from "../../sdk/index.js";
import type { Client, DispatchOptions, ModelRequest, SessionOptions, Store, ToolContext } from "../../sdk/index.js";
import { FakeModel, type FakeTurn } from "../../sdk/testing.js";
import { Run, until } from "../harness/index.js";
import { scratchFolder } from "../servers/scratch-folder.js";

type Answer = FakeTurn | ((request: ModelRequest) => FakeTurn | Promise<FakeTurn>);

/** At these prices a call with the default usage costs $0.001 + $0.001. */
const PRICES = { priced: { input: 1, output: 10, cacheRead: 0.1 } };
const USAGE = { input: 1000, output: 100 };

export const asks = (name: string, input: object | string = {}): FakeTurn => ({
  toolCalls: [{ name, arguments: input }],
});

/** A session on a JetStream of its own, to which each test adds its tools and agents. */
export class Stage {
  client!: Client;
  store!: Store;
  readonly #registry = new ToolRegistry();
  readonly #scripts = new Map<string, (request: ModelRequest) => FakeTurn | Promise<FakeTurn>>();
  #names = 0;
  #remove!: () => Promise<void>;

  constructor(private readonly options: SessionOptions = {}) {}

  async start(): Promise<void> {
    const folder = await scratchFolder();
    this.#remove = folder.remove;
    this.store = localStore(folder.path);
    const model = new FakeModel((request) => this.#scripts.get(request.system.split("\n")[0]!)!(request));
    const { store } = this;
    this.client = await session(model, { store, registry: this.#registry, prices: PRICES, ...this.options });
  }

  async close(): Promise<void> {
    await this.client.close();
    await this.#remove();
  }

  /** A read that gives its input back, unless told otherwise. `inputs` has one entry for each start. */
  tool(body: (input: any, call: ToolContext) => unknown = (input) => input, options: object = {}) {
    const name = `tool_${++this.#names}`;
    const inputs: any[] = [];
    const run = (input: unknown, call: ToolContext) => (inputs.push(input), body(input, call));
    this.#registry.register(
      tool({ name, description: "A tool.", effect: "read", input: z.looseObject({}), run, ...options }),
    );
    return { name, inputs };
  }

  /** A list is indexed by the Turn, and its last item serves the rest. */
  agent(script: Answer | Answer[], more: object = {}) {
    const name = `agent_${++this.#names}`;
    const requests: ModelRequest[] = [];
    const answers = [script].flat();
    this.#scripts.set(name, async (request) => {
      requests.push(request);
      const answer = answers[request.messages.filter(({ role }) => role === "assistant").length] ?? answers.at(-1)!;
      return { usage: USAGE, ...(typeof answer === "function" ? await answer(request) : answer) };
    });
    const spec: any = { name, description: "An agent.", instructions: name, model: "priced", ...more };
    return { name, spec, requests };
  }

  async dispatch(spec: any, options: DispatchOptions = {}): Promise<Run> {
    const { runId } = await this.client.dispatch(await this.client.publish(spec), options);
    return new Run(this.client, runId, options.scope);
  }

  async run(spec: any, options?: DispatchOptions) {
    return (await this.dispatch(spec, options)).settled();
  }
}

export function sharedStage(options?: SessionOptions): Stage {
  const stage = new Stage(options);
  beforeAll(() => stage.start());
  afterAll(() => stage.close());
  return stage;
}

export async function ownStage(options: SessionOptions): Promise<Stage> {
  const stage = new Stage(options);
  await stage.start();
  onTestFinished(() => stage.close());
  return stage;
}

/** The open Waits of one kind in the whole tree, once there are that many. */
export const waitsOf = (run: Run, kind: string, count = 1) =>
  until(async () => {
    const status = await run.status();
    if (status.lifecycle === "settled") throw new Error(`The Run has settled: ${JSON.stringify(status)}`);
    const waits = status.waits.filter((wait) => wait.kind === kind);
    return waits.length >= count ? waits : undefined;
  });

/** A tool's body that throws the first few times. */
export function failing(times: number, then: unknown = "ok") {
  return () => {
    if (times-- > 0) throw new Error("Not now.");
    return then;
  };
}

/** A tool's body that ends only when it is cancelled. */
export const hanging = (_: unknown, { signal }: ToolContext) =>
  new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));

/** A report and all below it, parents first. */
export const treeOf = (report: any): any[] => [report, ...report.children.flatMap(treeOf)];
