// The reference executor, with many more tools and a model that does as its input says.
import { tool } from "runnel-runtime";
import { z } from "zod";
import * as reference from "./executor-module.mjs";
import { USAGE } from "./script.mjs";

/** Given `{ call, input }` it makes that call, and otherwise answers. */
const obedient = {
  models: ["obedient"],
  async call({ messages }) {
    const { role, content } = messages.at(-1);
    const { call, input } = role === "user" && content.startsWith("{") ? JSON.parse(content) : {};
    const toolCalls = call ? [{ id: "call", name: call, arguments: JSON.stringify(input) }] : [];
    return { text: call ? "" : "Done.", toolCalls, usage: USAGE };
  },
};

export const models = [...reference.models, obedient];

const input = z.object({ bytes: z.int() });
const run = ({ bytes }) => "Zwölf Boxkämpfer, 12.\n".repeat(bytes / 24);

export const tools = [
  ...reference.tools,
  ...Array.from({ length: 500 }, (_, n) =>
    tool({ name: `fill_${n}`, description: `Fill ${n}.`, effect: "read", input, run }),
  ),
];
