import { onTestFinished } from "vitest";
import { session, type SessionOptions } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { Run } from "../harness/run.js";

export type Wanted = string | [name: string, input: object | string];

/** A session whose model makes the calls that a Run's input lists, one in each Turn. */
export async function stage(options: SessionOptions = {}) {
  const model = new FakeModel(({ messages }) => {
    const wanted = JSON.parse(messages[0]!.content)[messages.filter(({ role }) => role === "tool").length];
    const [name, input] = [wanted].flat();
    return wanted ? { toolCalls: [{ name, arguments: input }] } : { text: "Done." };
  });
  const client = await session(model, options);
  onTestFinished(() => client.close());

  async function start(entry: object, wanted: Wanted[] = [], scope = undefined as any, more = {}) {
    const spec = { name: "agent", model: "fake", tools: [{ kind: "mcp", name: "crm", ...entry }], ...more };
    const version = await client.publish(spec as any, { scope });
    return new Run(client, (await client.dispatch(version, { input: JSON.stringify(wanted), scope })).runId, scope);
  }
  const offered = () => model.requests.at(-1)!.tools.map(({ name }) => name);
  return {
    client,
    model,
    start,
    offered,
    run: async (...given: Parameters<typeof start>) => endOf(await start(...given)),
  };
}

/** How a Run ended, with each call as "outcome: result". */
export async function endOf(run: Run) {
  const { terminalState, failure } = await run.settled();
  const calls = await run.records("tool_call_finished");
  const shown = (result: unknown) => (typeof result === "string" ? result : JSON.stringify(result));
  return { terminalState, failure, results: calls.map(({ outcome, result }) => `${outcome}: ${shown(result)}`) };
}

export const waitOf = async (run: Run) => (await run.reaches("waiting")).waits[0]!;
