import { agent, session, tool } from "runnel-runtime";
import { FakeModel } from "runnel-runtime/testing";
import { z } from "zod";

const orderStatus = tool({
  name: "order_status",
  description: "Tell how far an order has got.",
  effect: "read",
  input: z.object({ order: z.string() }),
  run: ({ order }) => `${order} has shipped.`,
});

// A scripted model: it calls the tool, then repeats the result.
const model = new FakeModel(({ messages }) => {
  const last = messages.at(-1);
  if (last?.role === "tool") return { text: last.content };
  return { toolCalls: [{ name: "order_status", arguments: { order: "A1" } }] };
});

const clerk = agent("clerk").instructions("Answer questions about orders.").model("scripted").tools(orderStatus);

await using client = await session(model, { tools: [orderStatus] });
const answer = await client.ask(clerk.build(), "Has A1 left yet?");
console.log(answer.text);
