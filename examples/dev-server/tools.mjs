import { tool } from "runnel-runtime";
import { FakeModel } from "runnel-runtime/testing";
import { z } from "zod";

const input = z.object({ order: z.string() });

export const tools = [
  tool({
    name: "order_status",
    description: "Tell how far an order has got.",
    effect: "read",
    input,
    run: ({ order }) => `${order} is being packed.`,
  }),
  tool({
    name: "cancel_order",
    description: "Cancel an order for good.",
    effect: "destructive",
    input,
    run: ({ order }) => `${order} is cancelled.`,
  }),
];

// It stands in for a real model, so that the example needs no account.
const scripted = new FakeModel(({ messages }) => {
  const { role, content = "" } = messages.at(-1) ?? {};
  if (role === "tool") return { text: content };
  const [order] = /[A-Z]\d+/.exec(content) ?? [];
  if (!order) return { text: "Which order?" };
  return { toolCalls: [{ name: /cancel/i.test(content) ? "cancel_order" : "order_status", arguments: { order } }] };
});

export const models = [Object.assign(scripted, { models: ["scripted"] })];
