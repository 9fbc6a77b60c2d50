// Called in its own process, with each checkpoint stored before the next node runs.
import { Annotation, END, START, StateGraph } from "@langchain/langgraph";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { replyOf, resultOf } from "./agent.mjs";

const STATE = Annotation.Root({
  question: Annotation(),
  turns: Annotation(),
  history: Annotation({ default: () => [], reducer: (before, added) => [...before, ...added] }),
});

export async function start({ databaseUrl }) {
  const saver = PostgresSaver.fromConnString(databaseUrl);
  await saver.setup();
  const graph = new StateGraph(STATE)
    .addNode("think", ({ question, turns, history }) => ({
      history: [replyOf(question, history.length / 2 + 1, turns)],
    }))
    .addNode("act", ({ history }) => ({ history: [resultOf(history.at(-1))] }))
    .addEdge(START, "think")
    .addEdge("act", "think")
    .addConditionalEdges("think", ({ history }) => (history.at(-1).toolCalls.length > 0 ? "act" : END))
    .compile({ checkpointer: saver });
  async function ask(question, turns) {
    const config = { durability: "sync", recursionLimit: 3 * turns, configurable: { thread_id: question } };
    const { history } = await graph.invoke({ question, turns }, config);
    return history.at(-1).text;
  }
  // Its pool is still closing connections when it says that it has ended, and the server is stopped then.
  return { ask, stop: () => (saver.pool.on("error", () => undefined), saver.end()) };
}
