// A person approves one refund, stops a second one, and then sends the agent a follow-up message.
import { agent, session, tool } from "runnel-runtime";
import { FakeModel } from "runnel-runtime/testing";
import { z } from "zod";

const refund = tool({
  name: "refund",
  description: "Pay an order's money back.",
  // Each call waits for an approval. If the process dies during one, a person says what happened.
  effect: "destructive",
  onCrash: "ask",
  input: z.object({ order: z.string(), cents: z.int().positive() }),
  run({ order, cents }) {
    console.log(`The bank pays ${cents} cents for ${order}.`);
    return { paid: true };
  },
});

const model = new FakeModel()
  .turn({ toolCalls: [{ name: "refund", arguments: { order: "A1", cents: 1250 } }] })
  .turn({ text: "A1 is refunded." })
  .turn({ toolCalls: [{ name: "refund", arguments: { order: "B2", cents: 99000 } }] })
  .turn({ text: "Understood. B2 has not been refunded." });

await using client = await session(model, { tools: [refund] });
const version = await client.publish(agent("refunds").model("scripted").tools(refund).build());

async function nextApproval(runId: string): Promise<string> {
  for await (const record of client.stream(runId)) {
    if (record.type !== "wait_opened") continue;
    const { waits } = await client.status(runId);
    for (const { call } of waits) console.log(`Needs approval: ${call.name} ${JSON.stringify(call.arguments)}`);
    return record.waitId;
  }
  throw new Error("The Run ended without asking.");
}

async function printReplies(runId: string): Promise<void> {
  for await (const text of client.streamText(runId)) console.log(`Agent: ${text}`);
}

// An approval.
const first = await client.dispatch(version, { input: "Refund A1." });
await client.resume(first.runId, { waitId: await nextApproval(first.runId), approved: true, by: "support desk" });
await printReplies(first.runId);

// A stop. The call that was waiting never runs.
const second = await client.dispatch(version, { input: "Refund B2 too.", continues: first.runId });
await nextApproval(second.runId);
await client.interrupt(second.runId, { reason: "wrong order", by: "support desk" });
const { terminalState, toolCalls } = await client.report(second.runId);
console.log(`The Run is ${terminalState}, and its refund is ${toolCalls[0]?.outcome}.`);

// A follow-up. Its Run was stopped, so it starts the Thread's next one.
const third = await client.send(second.runId, "Leave B2 as it is.", { queue: "followUp" });
await printReplies(third.runId);
console.log(`The Thread has ${(await client.thread(third.runId)).runIds.length} Runs.`);
