import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { connect, type Client } from "runnel-runtime";
import { startPostgres, startTestNats, type TestNats } from "../test/servers/index.js";
import { scratchFolder } from "../test/servers/scratch-folder.js";
import { startProcess, type NodeProcess } from "./node-process.js";

const CLI = new URL("../dist/cli/main.js", import.meta.url);
const MODULE = fileURLToPath(new URL("executor-module.mjs", import.meta.url));
/** Listing waits for the read models, which may be far behind after a burst. */
const RETRY_SECONDS = 120;

export interface DeploymentOptions {
  /** Five processes joined by gRPC, in place of `runnel dev`. */
  five: boolean;
  profileDir?: string | undefined;
  /** An OpenAI-protocol server, for the model "provider". */
  providerUrl?: string;
  /** More of the executor's config file. */
  config?: object;
}

export interface Deployment {
  /** How results name it. */
  system: string;
  /** Over gRPC, with a tenant key. */
  client: Client;
  processes: NodeProcess[];
  /** The gateway's, and a service key for it. */
  address: string;
  key: string;
  nats: TestNats;
  /** These leave the servers running. A start gives a new `client`, `address` and `processes`. */
  stop(): Promise<void>;
  start(): Promise<void>;
  restart(): Promise<void>;
}

async function tenantClientAt(address: string, key: string): Promise<Client> {
  const admin = connect(address, { key });
  const { secret } = await admin
    .createKey({ tenant: "bench", permissions: ["read", "run", "approve", "admin"] })
    .finally(() => admin.close());
  return connect(address, { key: secret, retrySeconds: RETRY_SECONDS });
}

/** Runs `use` against Runnel as it ships, on a JetStream that syncs every write and a PostgreSQL of its own. */
export async function withDeployment(
  { five, profileDir, providerUrl, config }: DeploymentOptions,
  use: (deployment: Deployment) => Promise<void>,
): Promise<void> {
  const stops: (() => Promise<void>)[] = [];
  const kept = <Part extends { stop(): Promise<void> }>(part: Part): Part => (stops.unshift(part.stop), part);
  try {
    const folder = await scratchFolder();
    stops.unshift(folder.remove);
    const nats = kept(await startTestNats());
    const env: Record<string, string> = {
      NATS_URL: nats.url,
      NATS_TOKEN: nats.token,
      NATS_MONITOR_URL: nats.monitorUrl,
      DATABASE_URL: kept(await startPostgres()).url,
      RUNNEL_KEY: randomBytes(32).toString("hex"),
      RUNNEL_INTERNAL_KEY: randomBytes(32).toString("hex"),
      RUNNEL_CONFIG: join(folder.path, "config.json"),
      RUNNEL_PORT: "0",
    };
    const providers = providerUrl ? [{ type: "openaiCompatible", baseUrl: providerUrl, models: ["provider"] }] : [];
    await writeFile(env.RUNNEL_CONFIG!, JSON.stringify({ module: MODULE, providers, ...config }));

    const servers = stops.length;
    const stop = async () => {
      while (stops.length > servers) await stops.shift()!();
    };
    const start = async () => {
      const processes: NodeProcess[] = [];
      for (const name of five ? ["log", "scheduler", "projections", "executor", "gateway"] : ["dev"]) {
        const args = five ? ["serve", name] : ["dev", "--data", join(folder.path, "data")];
        const started = kept(await startProcess(name, CLI, { args, env, profileDir }));
        env[`RUNNEL_${name.toUpperCase()}_ADDRESS`] = started.address;
        processes.push(started);
      }
      const { address } = processes.at(-1)!;
      const client = await tenantClientAt(address, env.RUNNEL_KEY!);
      stops.unshift(() => client.close());
      return { client, address, processes };
    };
    const deployment: Deployment = {
      system: five ? "runnel-five" : "runnel",
      key: env.RUNNEL_KEY!,
      nats,
      stop,
      start: async () => void Object.assign(deployment, await start()),
      restart: () => stop().then(deployment.start),
      ...(await start()),
    };
    await use(deployment);
  } finally {
    for (const stop of stops) await stop();
  }
}
