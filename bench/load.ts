import assert from "node:assert/strict";
import { agent, type Client, type Version } from "runnel-runtime";
import { replyText, USAGE } from "./script.mjs";

export interface Shape {
  clients: number;
  turns: number;
  seconds: number;
}

export interface Timing {
  runsPerS: number;
  latenciesMs: number[];
}

const SPEC = agent("reference").model("reference").tools("lookup_order").limits({ maxTurns: 200 }).build();

/** The reference workload: Runs of some Turns, each Turn but the last with one tool call. */
export class Load {
  /** The Turns of every Run that has been answered, by its id. */
  readonly #answered = new Map<string, number>();
  #asked = 0;

  private constructor(
    private readonly client: Client,
    private readonly version: Version,
  ) {}

  static async on(client: Client): Promise<Load> {
    return new Load(client, await client.publish(SPEC));
  }

  /** Each client asks again as soon as it has its answer, until the time is up. Runs in flight then still count. */
  async drive({ clients, turns, seconds }: Shape): Promise<Timing> {
    const latenciesMs: number[] = [];
    const batch = `q${process.pid}x${Date.now()}`;
    const startMs = performance.now();
    const endMs = startMs + seconds * 1000;
    const keepAsking = async (): Promise<void> => {
      for (let more = true; more; more = performance.now() < endMs) {
        const askedMs = performance.now();
        await this.#ask(`${batch}x${this.#asked++}`, turns);
        latenciesMs.push(performance.now() - askedMs);
      }
    };
    await Promise.all(Array.from({ length: clients }, keepAsking));
    return { runsPerS: (latenciesMs.length * 1000) / (performance.now() - startMs), latenciesMs };
  }

  /** Resolves once the read models hold all that has been stored, since `list` waits for that. */
  async caughtUp(): Promise<void> {
    await this.client.list({ pageSize: 1 });
  }

  /** Throws unless the read models show exactly the Runs that were answered, each completed and fully counted. */
  async checkProjections(): Promise<void> {
    const unseen = new Map(this.#answered);
    let pageToken: string | null = null;
    do {
      const page = await this.client.list({ specName: SPEC.name, pageSize: 1000, pageToken });
      for (const { runId, terminalState, turns, usage } of page.runs) {
        const expected = unseen.get(runId) ?? NaN;
        assert.deepEqual(
          { runId, terminalState, turns, output: usage?.output },
          { runId, terminalState: "completed", turns: expected, output: expected * USAGE.output },
        );
        unseen.delete(runId);
      }
      pageToken = page.nextPageToken;
    } while (pageToken);
    assert.equal(unseen.size, 0, `${unseen.size} Runs are missing from the read models`);
  }

  async #ask(question: string, turns: number): Promise<void> {
    const { runId, text } = await this.client.ask(this.version, { question, turns }, { idempotencyKey: question });
    if (text !== replyText(question, turns)) throw new Error(`Run ${runId} gave the wrong answer to ${question}.`);
    this.#answered.set(runId, turns);
  }
}
