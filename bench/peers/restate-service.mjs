import { createServer } from "node:http2";
import { createEndpointHandler, service } from "@restatedev/restate-sdk";
import { runAgent } from "./agent.mjs";

const handlers = {
  ask: (context, { question, turns }) => runAgent((name, work) => context.run(name, work), question, turns),
};
const server = createServer(createEndpointHandler({ services: [service({ name: "reference", handlers })] }));
server.listen(0, "127.0.0.1", () => process.send(server.address().port));
process.on("disconnect", () => process.exit());
