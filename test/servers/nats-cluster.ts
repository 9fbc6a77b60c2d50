import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { natsBinary } from "../../platform/servers/nats-binary.js";
import { startTethered } from "../../platform/servers/tether.js";
import { freePort } from "../harness/program.js";
import { scratchFolder } from "./scratch-folder.js";
import { ServerProcess } from "./server-process.js";

export interface NatsClusterOptions {
  /** The config's lines on who may log in. A token, unless set. */
  auth?: (token: string) => string;
  /** The names of nodes that are not to sync. */
  unsynced?: string[];
  /** Puts something between two nodes: gives the port by which one reaches the other's `port`. */
  via?: (from: string, to: string, port: number) => Promise<number>;
  /** The port that nodes tell each other of. They would go round `via` by their real ones. */
  advertise?: number;
}

export type NatsCluster = Awaited<ReturnType<typeof startNatsCluster>>;

/** Three local nodes, nats-1 to nats-3. They may still be electing a leader when this resolves. */
export async function startNatsCluster(options: NatsClusterOptions = {}) {
  const { auth = (token) => `authorization { token: "${token}" }`, unsynced = [], via, advertise } = options;
  const [binary, folder] = await Promise.all([natsBinary(), scratchFolder()]);
  const token = randomBytes(16).toString("hex");
  const nodes = await Promise.all(
    ["nats-1", "nats-2", "nats-3"].map(async (name) => {
      const [port, routePort, monitorPort] = [await freePort(), await freePort(), await freePort()];
      const config = join(folder.path, `${name}.conf`);
      const isReady = (line: string) => line.endsWith("] Server is ready");
      const logFile = join(folder.path, `${name}.log`);
      const args = ["-c", 'exec "$0" -c "$1" 2> >(tee -a "$2" >&2)', binary, config, logFile];
      const process = new ServerProcess(() => startTethered("bash", args, { orphanSignal: "KILL", isReady }));
      return { name, port, routePort, monitorUrl: `http://127.0.0.1:${monitorPort}`, config, logFile, process };
    }),
  );
  for (const { name, port, routePort, monitorUrl, config } of nodes) {
    const others = nodes.filter((other) => other.name !== name);
    const routes = await Promise.all(others.map((to) => via?.(name, to.name, to.routePort) ?? to.routePort));
    await writeFile(
      config,
      `server_name: ${name}
listen: "127.0.0.1:${port}"
http: "${new URL(monitorUrl).host}"
${auth(token)}
jetstream { store_dir: "${join(folder.path, name)}", sync_interval: ${unsynced.includes(name) ? '"2m"' : "always"} }
cluster {
  name: runnel
  listen: "127.0.0.1:${routePort}"
  advertise: "127.0.0.1:${advertise ?? routePort}"
  no_advertise: true
  routes: [${routes.map((route) => `"nats://127.0.0.1:${route}"`).join(", ")}]
}
`,
    );
  }
  await Promise.all(nodes.map(({ process }) => process.start()));
  return {
    nodes,
    token,
    url: nodes.map(({ port }) => `nats://127.0.0.1:${port}`).join(),
    monitorUrl: nodes.map(({ monitorUrl }) => monitorUrl).join(),
    stop: () => Promise.all(nodes.map(({ process }) => process.kill())).then(folder.remove),
  };
}

/** What a node says of each stream that it holds. Nothing, if it does not answer. */
export async function streamsOn({ monitorUrl }: { monitorUrl: string }): Promise<any[]> {
  const page = fetch(`${monitorUrl}/jsz?accounts=true&streams=true`, { signal: AbortSignal.timeout(2000) });
  const jsz: any = await page.then((response) => response.json()).catch(() => ({}));
  return (jsz.account_details ?? []).flatMap(({ stream_detail = [] }) => stream_detail);
}

/** A node that leads no stream, if there is one: losing it costs no election. */
export async function followerOf({ nodes }: NatsCluster) {
  const leaders = (await streamsOn(nodes[0])).map(({ cluster }) => cluster.leader);
  return nodes.find(({ name }) => !leaders.includes(name)) ?? nodes[0];
}
