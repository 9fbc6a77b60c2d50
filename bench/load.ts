import assert from "node:assert/strict";
import { agent, type Client, type Version } from "runnel-runtime";
import { drive } from "./drive.mjs";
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

  private constructor(
    private readonly client: Client,
    private readonly version: Version,
  ) {}

  static async on(client: Client): Promise<Load> {
    return new Load(client, await client.publish(SPEC));
  }

  drive(shape: Shape): Promise<Timing> {
    return drive(async (question, turns) => (await this.#ask(question, turns)).text, shape);
  }

  /** Gives the Run's id. */
  async ask(question: string, turns: number): Promise<string> {
    const { runId, text } = await this.#ask(question, turns);
    assert.equal(text, replyText(question, turns));
    return runId;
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

  async #ask(question: string, turns: number) {
    const answer = await this.client.ask(this.version, { question, turns }, { idempotencyKey: question });
    this.#answered.set(answer.runId, turns);
    return answer;
  }
}
