// The models and tools of the benchmarks' executor. All answer at once, so that what is timed is the runtime.
import { tool } from "runnel-runtime";
import { z } from "zod";
import { fillerTool } from "./filler-tool.mjs";
import { orderOf, replyText, USAGE } from "./script.mjs";

const callOf = (turn, name, input) => ({ id: `call_${turn}`, name, arguments: JSON.stringify(input) });

/** Given `{ question, turns }`, it looks up an order in every Turn but the last. */
const reference = {
  models: ["reference"],
  async call({ messages }) {
    const { question, turns } = JSON.parse(messages[0].content);
    const turn = (messages.length + 1) / 2;
    const last = messages.at(-1);
    if (turn > 1 && !last.content.startsWith(`{"orderId":"${question}-${turn - 1}"`))
      throw new Error(`Turn ${turn} was shown the wrong result: ${last.content}`);
    const toolCalls = turn === turns ? [] : [callOf(turn, "lookup_order", { orderId: `${question}-${turn}` })];
    return { text: replyText(question, turn), toolCalls, usage: USAGE };
  },
};

/** Asks for a refund, and then repeats its result. */
const refunder = {
  models: ["refunder"],
  async call({ messages: [{ content: orderId }, , result] }) {
    const toolCalls = result ? [] : [callOf(1, "refund", { orderId })];
    return { text: result?.content ?? "", toolCalls, usage: USAGE };
  },
};

/** Given `{ turns }`, it reads the clock in every Turn but the last. */
const clocked = {
  models: ["clocked"],
  async call({ messages }) {
    const turn = (messages.length + 1) / 2;
    const toolCalls = turn === JSON.parse(messages[0].content).turns ? [] : [callOf(turn, "clock", {})];
    return { text: replyText("clocked", turn), toolCalls, usage: USAGE };
  },
};

export const models = [reference, refunder, clocked];

const input = z.object({ orderId: z.string() });

export const tools = [
  fillerTool("filler"),
  tool({
    name: "clock",
    description: "Read the clock.",
    effect: "write",
    run: (_, { id }) => `${process.hrtime.bigint()} ${orderOf(id).detail}`,
  }),
  tool({
    name: "lookup_order",
    description: "Find an order by its id.",
    // A write is the costlier kind: it may never start twice.
    effect: "write",
    input,
    run: ({ orderId }) => orderOf(orderId),
  }),
  tool({
    name: "refund",
    description: "Refund an order.",
    effect: "destructive",
    input,
    // When it started, by the monotonic clock that a machine's processes share.
    run: () => String(process.hrtime.bigint()),
  }),
];
