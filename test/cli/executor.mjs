import { tool } from "runnel-runtime";
import { FakeModel } from "runnel-runtime/testing";
import { z } from "zod";

export const tools = [
  tool({ name: "pay", description: "Pay.", effect: "destructive", input: z.object({}), run: () => "paid" }),
];

// "call <tool> <arguments>" calls a tool, "stall" and "fail" do so, and anything else is said back.
export const models = [
  new FakeModel(({ messages }) => {
    const { role, content } = messages.at(-1);
    const [, name, input] = (role === "user" && /^call (\w+) ?(.*)/.exec(content)) || [];
    if (name) return { toolCalls: [{ name, arguments: input }] };
    if (content === "stall") return { text: "Let me think", stall: true };
    if (content.startsWith("fail")) return { error: { kind: "bad_request", message: content } };
    return { text: content };
  }),
];
