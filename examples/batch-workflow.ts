// Sorts a batch of tickets, each in a Run of its own, behind the tenant's chats and under one budget.
import { agent, session, workflow } from "runnel-runtime";
import { FakeModel } from "runnel-runtime/testing";
import { z } from "zod";

const sorter = agent("sorter")
  .instructions("Sort this support ticket.")
  .model("scripted")
  .outputSchema(z.object({ topic: z.enum(["billing", "delivery", "other"]), urgent: z.boolean() }));

const triage = workflow("triage")
  .inputSchema(z.object({ tickets: z.array(z.string()) }))
  .limits({ maxCost: "0.50" })
  .foreach(
    "each",
    ({ input }) => input.tickets,
    (steps) => steps.agent("sort", sorter, ({ item }) => item),
    // A ticket that fails leaves an { error } in its place, and the others go on.
    { concurrency: 8, onItemFailure: "record" },
  );

// A scripted model. Its first answer to the last ticket does not fit the schema, so it is asked again.
const model = new FakeModel(({ messages }) => {
  const ticket = messages[0]?.content ?? "";
  const unsure = messages.length === 1 ? "praise" : "other";
  const topic = /charged/.test(ticket) ? "billing" : /parcel/.test(ticket) ? "delivery" : unsure;
  return { text: JSON.stringify({ topic, urgent: ticket.endsWith("!") }), usage: { input: 200, output: 10 } };
});

await using client = await session(model, {
  prices: { scripted: { input: 3, output: 15 } },
  modelLimits: { scripted: { concurrency: 2 } },
});

const tickets = ["Where is my parcel?", "I was charged twice!", "I like your shop."];
const { runId, output } = await client.ask(triage.build(), { tickets }, { priority: -10 });
console.log(output);

const { totals, children } = await client.report(runId, { childDepth: 1 });
console.log(`${children.length} children made ${totals.modelCalls} model calls.`);
console.log(`${totals.usage.input} tokens in and ${totals.usage.output} out cost $${totals.cost}.`);
