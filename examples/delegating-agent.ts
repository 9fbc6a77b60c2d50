// An agent hands a refund to a subagent. The subagent's call needs an approval, which is given through the root.
import { agent, RunWaiting, session, tool } from "runnel-runtime";
import { FakeModel } from "runnel-runtime/testing";
import { z } from "zod";

const refund = tool({
  name: "refund",
  description: "Pay an order's money back.",
  effect: "destructive",
  input: z.object({ order: z.string(), cents: z.int().positive() }),
  run({ order, cents }) {
    console.log(`The bank pays ${cents} cents for ${order}.`);
    return { paid: true };
  },
});

const billing = agent("billing").description("Handles refunds.").model("scripted").tools(refund);
// A child's tools are at most its parent's, so the parent lists `refund` too.
const support = agent("support").model("scripted").tools(refund).subagents(billing);

// The first and last Turns are the parent's, and the two between them the subagent's.
const model = new FakeModel()
  .turn({ toolCalls: [{ name: "billing", arguments: { task: "Refund the $12.50 of order A1." } }] })
  .turn({ toolCalls: [{ name: "refund", arguments: { order: "A1", cents: 1250 } }] })
  .turn({ text: "A1 is refunded." })
  .turn({ text: "Billing has refunded A1." });

await using client = await session(model, { tools: [refund] });

try {
  await client.ask(support.build(), "A1 arrived broken.");
} catch (error) {
  if (!(error instanceof RunWaiting)) throw error;
  const root = error.runId;
  for (const wait of error.waits) {
    // The root's own Wait, for its child, ends by itself.
    if (wait.kind !== "approval") continue;
    const { specName } = await client.status(wait.runId);
    console.log(`${specName} needs approval: ${wait.call.name} ${JSON.stringify(wait.call.arguments)}`);
    await client.resume(root, { waitId: wait.id, approved: true, by: "support desk" });
  }
  for await (const text of client.streamText(root)) console.log(`Agent: ${text}`);
  for (const { specName, terminalState, waits } of (await client.report(root, { childDepth: 1 })).children)
    console.log(`${specName} ${terminalState}, with the approval of ${waits[0]?.by}.`);
}
