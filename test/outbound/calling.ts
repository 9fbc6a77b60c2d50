import { onTestFinished } from "vitest";
import { session, type SessionOptions } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { collect } from "../harness/waiting.js";

/** A session whose model calls the tool `it` with the Run's input as its arguments, once. */
export async function caller(options: SessionOptions) {
  const model = new FakeModel(({ messages }) =>
    messages.length === 1 ? { toolCalls: [{ name: "it", arguments: messages[0].content }] } : { text: "Done." },
  );
  const client = await session(model, options);
  onTestFinished(() => client.close());

  async function start(entry: any, input: object | string = {}, tenant = "local") {
    const tools = [typeof entry === "string" ? entry : { name: "it", description: "Does it.", ...entry }];
    const version = await client.publish({ name: "caller", model: "fake", tools });
    const text = typeof input === "string" ? input : JSON.stringify(input);
    return (await client.dispatch(version, { input: text, scope: { tenant } })).runId;
  }

  async function ended(runId: string, tenant = "local") {
    const scope = { tenant };
    const records = await collect(client.stream(runId, { scope }));
    const [{ id, outcome, result }] = (await client.report(runId, { scope })).toolCalls;
    return { id, outcome, result: result as any, records };
  }

  const call = async (...[entry, input, tenant]: Parameters<typeof start>) =>
    ended(await start(entry, input, tenant), tenant);
  return { client, model, start, ended, call };
}

export const takes = (properties: Record<string, string>, required: string[] = []) => ({
  type: "object",
  properties: Object.fromEntries(Object.entries(properties).map(([name, type]) => [name, { type }])),
  required,
});
