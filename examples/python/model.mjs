// A scripted model, so that the example needs no account. It asks for one refund, and repeats the result.

/** @type {import("runnel-runtime").ModelClient[]} */
export const models = [
  {
    models: ["refunds-scripted"],
    async call({ messages }) {
      const last = messages.at(-1);
      if (last?.role === "tool") return { text: `The tool said: ${last.content}` };
      return { text: "", toolCalls: [{ id: "1", name: "refund", arguments: '{"order":"A1","cents":1250}' }] };
    },
  },
];
