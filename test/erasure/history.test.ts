import { expect, test } from "vitest";
import { session, tool } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { collect } from "../harness/waiting.js";

const look = tool({ name: "look", description: "Looks.", effect: "read", run: (_, { id }) => id });
const pay = tool({ name: "pay", description: "Pays.", effect: "destructive", run: () => "paid" });
const call = (name: string) => ({ toolCalls: [{ name }] });

test("a long Run that was parked while its predecessor was erased wakes without that history", async () => {
  const model = new FakeModel([{ text: "Noted." }, ...Array(30).fill(call("look")), call("pay"), { text: "Paid." }]);
  const spec = { name: "clerk", model: "fake", tools: ["look", "pay"] };
  await using client = await session(model, { tools: [look, pay] });
  const first = await client.ask(spec, "A secret.");
  const { runId, waits } = await client.ask(spec, "Pay.", { continues: first.runId }).catch((error) => error);
  expect(model.requests.at(-1)!.messages[0].content).toBe("A secret.");

  await client.erase({ runId: first.runId });
  await client.resume(runId, { waitId: waits[0].id, approved: true });
  expect(await collect(client.streamText(runId))).toEqual(["Paid."]);
  expect(model.requests.at(-1)!.messages[0].content).toBe("Pay.");
});

test("calls and results still pair up when a summary had kept messages of an erased Run", async () => {
  const page = tool({ name: "page", description: "Reads.", effect: "read", run: () => "word ".repeat(560) });
  // The model refuses a history in which they do not.
  const model = new FakeModel(({ system, messages }) => {
    if (system.startsWith("Summarise")) return { text: "A summary." };
    return messages.at(-1)!.content === "Read."
      ? { toolCalls: [{ name: "page" }, { name: "page" }] }
      : { text: "Done." };
  });
  const spec = { name: "clerk", model: "fake", tools: ["page"], compaction: { contextTokens: 2400 } };
  await using client = await session(model, { tools: [page] });
  const runIds: string[] = [];
  const say = async (input: string) => runIds.push((await client.ask(spec, input, { continues: runIds.at(-1) })).runId);
  for (const input of ["Read.", "Hello.", "Long. ".repeat(290)]) await say(input);
  const shown = () => model.requests.at(-1)!.messages.map(({ content }) => content.slice(0, 5));
  expect(shown()).toEqual(["The e", "Done.", "Hello", "Done.", "Long."]);

  await client.erase({ runId: runIds[1] });
  spec.compaction.contextTokens = 100_000;
  await say("Bye.");
  expect(shown()).toEqual(["The e", "Done.", "Long.", "Done.", "Bye."]);
});
