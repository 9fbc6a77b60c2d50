// Its server, the agent's service and the caller are three processes. One partition is its fastest setting on two cores.
import { fork, spawn } from "node:child_process";
import { once } from "node:events";
import { Agent, request } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const SERVER = `node_modules/@restatedev/restate-server-${process.platform}-${process.arch}/bin/restate-server`;
const START_SECONDS = 60;

export async function start({ folder, ports: [node, ingress, admin] }) {
  const agent = new Agent({ keepAlive: true });
  async function post(port, path, body, headers = {}) {
    const options = { host: "127.0.0.1", port, path, agent, method: "POST" };
    const sent = request({ ...options, headers: { "content-type": "application/json", ...headers } });
    const [response] = await once(sent.end(JSON.stringify(body)), "response");
    const answer = await json(response);
    if (response.statusCode >= 300)
      throw new Error(`Restate answered ${response.statusCode}: ${JSON.stringify(answer)}`);
    return answer;
  }
  async function onceUp(call) {
    for (let tries = 0; tries < START_SECONDS * 5; tries++) {
      if (await call().catch(() => undefined)) return;
      await sleep(200);
    }
    await call();
  }

  const env = {
    ...process.env,
    RESTATE_DEFAULT_NUM_PARTITIONS: "1",
    RESTATE_DISABLE_TELEMETRY: "true",
    RESTATE_LOG_FILTER: "error",
    RESTATE_LOGGING: "ERROR",
    RESTATE_BIND_IP: "127.0.0.1",
    RESTATE_ADVERTISED_HOST: "127.0.0.1",
    RESTATE_BIND_PORT: String(node),
    RESTATE_INGRESS__BIND_ADDRESS: `127.0.0.1:${ingress}`,
    RESTATE_ADMIN__BIND_ADDRESS: `127.0.0.1:${admin}`,
  };
  const server = spawn(fileURLToPath(new URL(SERVER, import.meta.url)), ["--base-dir", folder], {
    env,
    stdio: "ignore",
  });
  process.on("exit", () => server.kill("SIGKILL"));
  const service = fork(new URL("restate-service.mjs", import.meta.url), { env, stdio: ["ignore", 2, 2, "ipc"] });
  const [port] = await once(service, "message");
  const ask = (question, turns) =>
    post(ingress, "/reference/ask", { question, turns }, { "idempotency-key": question });
  await onceUp(() => post(admin, "/deployments", { uri: `http://127.0.0.1:${port}` }));
  await onceUp(() => ask("first", 1));
  return {
    ask,
    async stop() {
      agent.destroy();
      await Promise.all([server, service].map((child) => (child.kill("SIGKILL"), once(child, "exit"))));
    },
  };
}
