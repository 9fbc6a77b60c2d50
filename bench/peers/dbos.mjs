// Called in its own process, with no queue and no network hop before it.
import { DBOS } from "@dbos-inc/dbos-sdk";
import { runAgent } from "./agent.mjs";

export async function start({ databaseUrl }) {
  const durably = (name, work) => DBOS.runStep(work, { name });
  const ask = DBOS.registerWorkflow((question, turns) => runAgent(durably, question, turns), { name: "reference" });
  DBOS.setConfig({ name: "bench", logLevel: "error", systemDatabaseUrl: databaseUrl, systemDatabasePoolSize: 20 });
  await DBOS.launch();
  return { ask, stop: () => DBOS.shutdown() };
}
