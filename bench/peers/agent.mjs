// The reference agent, for runtimes in which an agent is code.
import { orderOf, replyText } from "../script.mjs";

export function replyOf(question, turn, turns) {
  const call = { id: `call_${turn}`, name: "lookup_order", arguments: { orderId: `${question}-${turn}` } };
  return {
    text: replyText(question, turn),
    toolCalls: turn === turns ? [] : [call],
    usage: { input: 900, output: 60 },
  };
}

export const resultOf = (reply) => orderOf(reply.toolCalls[0].arguments.orderId);

/** `durably(name, work)` is the runtime's way to record a step. */
export async function runAgent(durably, question, turns) {
  const history = [question];
  let reply;
  do {
    if (reply) history.push(await durably("tool", async () => resultOf(reply)));
    const turn = (history.length + 1) / 2;
    history.push((reply = await durably("model", async () => replyOf(question, turn, turns))));
  } while (reply.toolCalls.length > 0);
  return reply.text;
}
