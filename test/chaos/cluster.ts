import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { RpcClient } from "../../platform/rpc/client.js";
import { connect, type Client, type ConnectOptions } from "../../sdk/index.js";
import { CLI, freePort, Program } from "../harness/program.js";
import { startNatsCluster, streamsOn, type NatsCluster } from "../servers/nats-cluster.js";
import { startLocalPostgres } from "../servers/postgres.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import type { ServerProcess } from "../servers/server-process.js";
import { Random } from "../simulation/machine/random.js";
import { Network } from "./network.js";
import { Outside } from "./outside.js";

export const SERVICES = ["gateway", "log", "scheduler", "executor", "projections"];
export const ACTIVE = "runnel.internal.v1.SchedulerService";
const MODELS = ["talker", "writer", "refunder", "manager", "clerk"];

/** Three NATS nodes, PostgreSQL and two of each service, with every link between them passing through `network`. */
export class Cluster {
  readonly network = new Network();
  readonly outside: Outside;
  /** By name: nats-1 to nats-3, postgres, gateway-1, gateway-2 and so on. */
  readonly parts = new Map<string, Program | ServerProcess>();
  readonly key = randomBytes(16).toString("hex");
  nats!: NatsCluster;
  readonly #ports = new Map<string, number>();
  readonly #closers: (() => unknown)[] = [() => this.network.close()];
  #gateways = "";

  constructor(seed: number) {
    this.outside = new Outside(new Random(seed));
  }

  /** What every service has written. */
  get output(): string {
    return [...this.parts].map(([name, part]) => ("output" in part ? `--- ${name}\n${part.output}` : "")).join("");
  }

  async start(): Promise<void> {
    const { network } = this;
    const via = (from, to, port) => network.link(from, to, port);
    const [nats, postgres] = await Promise.all([
      startNatsCluster({ via, advertise: await network.deadEnd() }),
      startLocalPostgres(),
    ]);
    this.nats = nats;
    this.#closers.push(nats.stop, postgres.stop);
    for (const node of [...nats.nodes, { name: "postgres", ...postgres }]) {
      this.parts.set(node.name, node.process);
      this.#ports.set(node.name, node.port);
    }
    const names = SERVICES.flatMap((service) => [`${service}-1`, `${service}-2`]);
    for (const name of names) this.#ports.set(name, await freePort());
    const shared = await this.#settings();
    for (const name of names) {
      const args = [CLI, "serve", name.slice(0, -2), "--port", String(this.#ports.get(name))];
      const DATABASE_URL = postgres.url.replace(/@[^/]+/, `@${await this.#addresses(name, "postgres")}`);
      this.parts.set(name, new Program(args, { ...shared, ...(await this.#linksOf(name)), DATABASE_URL }));
    }
    this.#gateways = await this.#addresses("client", "gateway");
    await Promise.all(names.map((name) => this.revive(name)));
    for (const name of names) await this.ready(name);
  }

  async close(): Promise<void> {
    for (const part of this.parts.values()) part.thaw();
    await Promise.all([...this.parts.values()].map((part) => part instanceof Program && part.kill()));
    for (let close; (close = this.#closers.pop());) await close();
  }

  connect(options: Partial<ConnectOptions> = {}): Client {
    const client = connect(this.#gateways, { key: this.key, retrySeconds: 300, ...options });
    this.#closers.push(() => client.close());
    return client;
  }

  named(kind: string): string[] {
    return [...this.#ports.keys()].filter((name) => name.startsWith(kind));
  }

  /** Starts it as a supervisor would: again, if it gives up because something that it needs is down. */
  async revive(name: string): Promise<void> {
    for (let tries = 1; ; tries++) {
      try {
        return void (await this.parts.get(name)!.start());
      } catch (error) {
        if (tries === 10) throw error;
        await sleep(500);
      }
    }
  }

  /** A service's answer to a health check, asked past the proxies. */
  async isServing(name: string, service = ""): Promise<boolean> {
    const rpc = new RpcClient(name, `127.0.0.1:${this.#ports.get(name)}`);
    return rpc.isServing(service, AbortSignal.timeout(2000)).finally(() => rpc.close());
  }

  /** Waits for what its readiness probe would. */
  async ready(name: string): Promise<void> {
    const node = this.nats.nodes.find((node) => node.name === name);
    const healthy = () => fetch(`${node!.monitorUrl}/healthz`).then(({ ok }) => ok, noOne);
    if (name !== "postgres") await eventually(`${name} is ready`, node ? healthy : () => this.isServing(name));
  }

  activeScheduler(): Promise<string> {
    return this.#find("a scheduler is active", "scheduler", (name) => this.isServing(name, ACTIVE));
  }

  /** The node that leads the stream of Runs. */
  leader(): Promise<string> {
    return this.#find("JetStream has a leader", "nats", async (name) => {
      const streams = await streamsOn(this.nats.nodes.find((node) => node.name === name)!);
      return streams.find((stream) => stream.name === "RUNNEL_RECORDS_0")?.cluster.leader === name;
    });
  }

  #find(what: string, kind: string, isIt: (name: string) => Promise<boolean>): Promise<string> {
    const names = this.named(kind);
    return eventually(what, async () => names[(await Promise.all(names.map(isIt))).indexOf(true)]);
  }

  async #addresses(from: string, kind: string): Promise<string> {
    const ports = this.named(kind).map((to) => this.network.link(from, to, this.#ports.get(to)!));
    return (await Promise.all(ports)).map((port) => `127.0.0.1:${port}`).join();
  }

  async #linksOf(name: string) {
    return {
      NATS_URL: await this.#addresses(name, "nats"),
      RUNNEL_LOG_ADDRESS: await this.#addresses(name, "log"),
      RUNNEL_SCHEDULER_ADDRESS: await this.#addresses(name, "scheduler"),
      RUNNEL_PROJECTIONS_ADDRESS: await this.#addresses(name, "projections"),
    };
  }

  async #settings() {
    const [url, folder] = await Promise.all([this.outside.listen(), scratchFolder()]);
    this.#closers.push(() => this.outside.close(), folder.remove);
    const config = {
      providers: [{ type: "openaiCompatible", baseUrl: `${url}/v1` }],
      module: fileURLToPath(new URL("../harness/tools.mjs", import.meta.url)),
      prices: Object.fromEntries(MODELS.map((model) => [model, { input: 3, output: 15 }])),
    };
    const RUNNEL_CONFIG = join(folder.path, "config.json");
    await writeFile(RUNNEL_CONFIG, JSON.stringify(config));
    return {
      NATS_TOKEN: this.nats.token,
      NATS_MONITOR_URL: this.nats.monitorUrl,
      RUNNEL_REPLICAS: "3",
      RUNNEL_KEY: this.key,
      RUNNEL_INTERNAL_KEY: randomBytes(16).toString("hex"),
      RUNNEL_OTLP_URL: `${url}/v1/traces`,
      RUNNEL_CONFIG,
      HARNESS_URL: url,
    };
  }
}

const noOne = () => false;

/** The first truthy value that `look` gives. */
export async function eventually<Value>(what: string, look: () => Promise<Value> | Value, limitMs = 120_000) {
  for (const endMs = performance.now() + limitMs; performance.now() < endMs; await sleep(100)) {
    const value = await look();
    if (value) return value as NonNullable<Value>;
  }
  throw new Error(`Gave up waiting until ${what}.`);
}
