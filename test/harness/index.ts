// Real deployments from dist/, on real JetStream and PostgreSQL. The model, the tools and the policy answer from the
// test process, so what they count survives any kill.
//
//   describe.each(WIRINGS)("%s", (wiring) => {
//     const runnel = sharedDeployment(wiring); // or `await deploy(wiring)` in a test that kills things
//     test("...", async () => {
//       const agent = runnel.agent([calls("write"), { text: "Done." }], { tools: { write: () => "written" } });
//       const run = await agent.dispatch();
//       expect(await run.settled()).toMatchObject({ terminalState: "completed" });
//       expect(agent.effects).toHaveLength(1);
//     });
//   });
export { Agent, type AgentOptions, type Effect, type ToolBody } from "./agent.js";
export { deploy, Deployment, SERVICES, sharedDeployment, TENANT, WIRINGS } from "./deployment.js";
export type { DeploymentOptions, Wiring } from "./deployment.js";
export { CLI, Program } from "./program.js";
export { calls, type Request, type Script, type Turn } from "./script.js";
export { Run } from "./run.js";
export { collect, gate, never, until } from "./waiting.js";
