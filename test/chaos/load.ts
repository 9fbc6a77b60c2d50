import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../sdk/index.js";
import type { Random } from "../simulation/machine/random.js";
import type { Cluster } from "./cluster.js";

/** What users were told, and so may count on. */
export interface Told {
  dispatches: { order: string; runId: string }[];
  decisions: { waitId: string; approved: boolean }[];
  messages: { entryId: string; text: string }[];
  interrupts: { runId: string; timeMs: number }[];
  /** By Run: the seq and type of each Record that its reader was given. */
  streams: Record<string, [seq: number, type: string][]>;
  answers: { runId: string; text: string }[];
  /** Calls that failed in a way that no user should meet. */
  errors: string[];
}

const agentOf = (name: string, tools: string[], more = {}) => ({
  name,
  model: name,
  description: name,
  tools,
  ...more,
});
const clerk = agentOf("clerk", ["write"]);
const refunder = agentOf("refunder", ["destructive"]);

const SPECS = {
  talker: agentOf("talker", []),
  writer: agentOf("writer", ["read", "write", "retry_write"]),
  refunder,
  manager: agentOf("manager", ["write", "destructive"], { subagents: [clerk, refunder] }),
  batch: {
    kind: "workflow",
    name: "batch",
    steps: [
      { id: "open", kind: "tool", tool: "write", input: { order: { $ref: "input" }, step: "open" } },
      { id: "rest", kind: "sleep", seconds: 0.3 },
      { id: "file", kind: "agent", agent: clerk, input: { $ref: "input" } },
    ],
  },
};
const MIX = [
  [2, "talker"],
  [4, "writer"],
  [2, "refunder"],
  [1, "manager"],
  [1, "batch"],
] as const;

/** Users of three tenants who dispatch, read, approve, steer and interrupt, and note all that they are told. */
export class Load {
  readonly told: Told = {
    dispatches: [],
    decisions: [],
    messages: [],
    interrupts: [],
    streams: {},
    answers: [],
    errors: [],
  };
  started = 0;
  ended = 0;
  /** When each Run was dispatched, and when its user was done. */
  readonly times: { startMs: number; endMs: number }[] = [];
  readonly #clients: Client[];
  readonly #versions: Record<string, { hash: string }> = {};

  constructor(
    cluster: Cluster,
    private readonly random: Random,
  ) {
    this.#clients = ["acme", "globex", "initech"].map((tenant) => cluster.connect({ scope: { tenant } }));
  }

  async publish(): Promise<void> {
    for (const [kind, spec] of Object.entries(SPECS))
      this.#versions[kind] = await this.#clients[0].publish(spec as any);
  }

  /** Starts Runs at a steady rate, however the cluster fares, until `isEnough`. */
  async keepUp(runsPerSecond: number, isEnough: () => boolean): Promise<void> {
    const [from, startMs] = [this.started, performance.now()];
    while (!isEnough()) {
      if (this.started - from < ((performance.now() - startMs) / 1000) * runsPerSecond) void this.startOne();
      else await sleep(10);
    }
  }

  /** Resolves when its user is done with it. */
  async startOne(kind: string = this.random.weighted(MIX)): Promise<void> {
    const { random } = this;
    const order = `order-${++this.started}`;
    const client = random.pick(this.#clients);
    const wishes = {
      approves: random.chance(0.8),
      sends: random.chance(0.15) && random.pick(["steer", "nextRun"]),
      interrupts: random.chance(0.03),
    };
    const startMs = performance.now();
    try {
      if (kind === "talker") await this.#ask(client, order);
      else await this.#follow(client, kind, order, wishes);
    } catch (error) {
      this.told.errors.push(`${order}: ${error}`);
    }
    this.ended++;
    this.times.push({ startMs, endMs: performance.now() });
  }

  async #ask(client: Client, order: string): Promise<void> {
    const { runId, text } = await client.ask(this.#versions.talker, order);
    this.told.dispatches.push({ order, runId });
    this.told.answers.push({ runId, text });
  }

  async #follow(client: Client, kind: string, order: string, { approves, sends, interrupts }): Promise<void> {
    const { told } = this;
    const { runId } = await client.dispatch(this.#versions[kind], { input: order });
    told.dispatches.push({ order, runId });
    const seen = (told.streams[runId] = [] as Told["streams"][string]);
    const decide = async (waitId: string) => {
      const taken = await unlessTooLate(client.resume(runId, { waitId, approved: approves }), interrupts);
      if (taken) told.decisions.push({ waitId, approved: approves });
    };
    const read = async (id: string): Promise<void> => {
      const below: Promise<void>[] = [];
      for await (const record of client.stream(id) as AsyncIterable<any>) {
        if (id === runId) seen.push([record.seq, record.type]);
        if (record.type !== "wait_opened") continue;
        if (record.kind === "approval") await decide(record.waitId);
        else if (record.kind === "child") below.push(this.#admitted(client, record.childRunId).then(read));
        below.at(-1)?.catch(() => {});
      }
      await Promise.all(below);
    };
    const meddle = async (): Promise<void> => {
      const text = `About ${order}.`;
      const send = async (queue) => told.messages.push({ text, ...(await client.send(runId, text, { queue })) });
      if (sends && kind === "writer" && !interrupts) await unlessTooLate(send(sends), sends === "steer");
      if (!interrupts) return;
      await client.interrupt(runId);
      told.interrupts.push({ runId, timeMs: Date.now() });
    };
    await Promise.all([read(runId), meddle()]);
  }

  /** A child is admitted a moment after its parent names it. */
  async #admitted(client: Client, runId: string): Promise<string> {
    for (let ms = 20; ; ms = Math.min(2 * ms, 1000)) {
      await sleep(ms);
      try {
        return (await client.status(runId)).runId;
      } catch (error: any) {
        if (error.name !== "RunNotFound") throw error;
      }
    }
  }
}

/** Whether the call was taken. Where it races with the end of its Run, it may rightly be refused. */
async function unlessTooLate(call: Promise<unknown>, isRaced: boolean): Promise<boolean> {
  try {
    await call;
    return true;
  } catch (error: any) {
    if (isRaced && error.code === "FAILED_PRECONDITION") return false;
    throw error;
  }
}
