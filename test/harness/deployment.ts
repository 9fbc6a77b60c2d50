import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, beforeEach, onTestFailed, onTestFinished } from "vitest";
import { decodeCommit } from "../../core/commit.js";
import { SchedulerServiceDefinition } from "../../gen/runnel/internal/v1/scheduler.js";
import { createLogger } from "../../platform/logger.js";
import { RpcClient } from "../../platform/rpc/client.js";
import { openJetStream } from "../../platform/storage/jetstream/index.js";
import type { Storage } from "../../platform/storage/storage.js";
import type { Client } from "../../sdk/client.js";
import { connect, type ConnectOptions } from "../../sdk/connect.js";
import { createTestDatabase, startTestNats, type TestNats } from "../servers/index.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { SERVER_VARIABLE } from "../servers/test-database.js";
import { Agent, type AgentOptions } from "./agent.js";
import { CLI, freePort, Program } from "./program.js";
import type { Script } from "./script.js";
import { Run } from "./run.js";
import { until } from "./waiting.js";
import { World } from "./world.js";

export type Wiring = "one process" | "five processes";
/** Five processes need a PostgreSQL server. */
export const WIRINGS: Wiring[] = process.env[SERVER_VARIABLE] ? ["one process", "five processes"] : ["one process"];
export const SERVICES = ["gateway", "log", "scheduler", "executor", "projections"] as const;
type Service = (typeof SERVICES)[number];

/** Of `Deployment.client`, on calls that name no other. */
export const TENANT = "acme";

export interface DeploymentOptions {
  leaseSeconds?: number;
  /** Whether executors ask each agent's `policy`. */
  policy?: boolean;
  /** More of the executors' config file, such as `prices`, `concurrency` and `approvalSelectors`. */
  config?: object;
  /** More of every process's environment. A function is given the rest of it, as to put a proxy before a server. */
  env?: Environment | ((env: Environment) => Promise<Environment>);
  /** A JetStream that the test starts and stops itself. */
  nats?: Omit<TestNats, "stop">;
}

type Environment = Record<string, string | undefined>;

export class Deployment {
  /** A service key with every permission. */
  readonly key = randomBytes(16).toString("hex");
  readonly internalKey = randomBytes(16).toString("hex");
  /** In one process, each is the gateway's. */
  readonly addresses = {} as Record<Service, string>;
  /** In one process, each is the same. */
  readonly programs = {} as Record<Service, Program>;
  client!: Client;
  /** The deployment's JetStream, reached without any service. */
  storage!: Storage;
  nats!: Omit<TestNats, "stop">;
  databaseUrl: string | undefined;
  env!: Environment;
  readonly #world = new World((runId) => this.#specNameOf(runId));
  readonly #all = new Map<Program, string>();
  readonly #closers: (() => unknown)[] = [];
  #rpc!: RpcClient;

  constructor(
    readonly wiring: Wiring,
    private readonly options: DeploymentOptions = {},
  ) {}

  get address(): string {
    return this.addresses.gateway;
  }

  /** What every process has written. */
  get output(): string {
    return [...this.#all].map(([{ output }, name]) => `--- ${name}\n${output}`).join("");
  }

  agent(script: Script, options: AgentOptions = {}): Agent {
    const agent = new Agent(this.client, script, { name: `agent-${this.#world.agents.length + 1}`, ...options });
    this.#world.agents.push(agent);
    return agent;
  }

  /** A Run that was admitted some other way. */
  run(runId: string, tenant = TENANT): Run {
    return new Run(this.client, runId, { tenant });
  }

  /** Another Client, with the service key and no Scope unless they are given. */
  connect(options: Partial<ConnectOptions> = {}): Client {
    const client = connect(this.address, { key: this.key, retrySeconds: 50, ...options });
    this.#closers.push(() => client.close());
    return client;
  }

  /** Starts one more `runnel serve executor`, and waits until it is attached. It joins one process by its gateway. */
  async addExecutor(env: Environment = {}): Promise<Program> {
    const before = await this.executors();
    const RUNNEL_INTERNAL_KEY = this.wiring === "one process" ? this.key : this.internalKey;
    const program = this.#program(["serve", "executor"], 0, { RUNNEL_INTERNAL_KEY, ...env });
    await program.start();
    await until(async () => (await this.executors()) > before);
    return program;
  }

  /** The process that ran a tool. */
  programOf({ pid }: { pid: number }): Program {
    return [...this.#all.keys()].find((program) => program.pid === pid)!;
  }

  /** How many are attached. */
  async executors(): Promise<number> {
    const catalog = this.#rpc.service(SchedulerServiceDefinition).catalog({});
    return (await catalog.catch(() => undefined))?.offers.length ?? 0;
  }

  async start(): Promise<void> {
    const folder = await this.#startServers();
    const one = this.wiring === "one process";
    const ports = await Promise.all(SERVICES.map(freePort));
    SERVICES.forEach((service, index) => (this.addresses[service] = `127.0.0.1:${ports[one ? 0 : index]}`));
    await this.#configure(folder);

    const dev = one && this.#program(["dev", "--data", join(folder, "data")], ports[0]!);
    SERVICES.forEach((name, index) => (this.programs[name] = dev || this.#program(["serve", name], ports[index]!)));
    this.client = this.connect({ scope: { tenant: TENANT } });
    this.#rpc = new RpcClient("the gateway", this.address, this.key);
    this.#closers.push(() => this.#rpc.close());
    await Promise.all([...this.#all.keys()].map((program) => program.start()));
    await until(() => this.executors());
  }

  async close(): Promise<void> {
    await Promise.all([...this.#all.keys()].map((program) => program.kill()));
    for (let close; (close = this.#closers.pop());) await close();
  }

  async #startServers(): Promise<string> {
    const folder = await scratchFolder();
    this.#closers.push(folder.remove);
    const ownNats = () => startTestNats().then((nats) => (this.#closers.push(nats.stop), nats));
    [this.nats, this.databaseUrl] = await Promise.all([this.options.nats ?? ownNats(), createTestDatabase()]);
    const { url, token } = this.nats;
    this.storage = await openJetStream({ url, token, acceptUnsynced: true, logger: createLogger("silent") });
    this.#closers.push(() => this.storage.close());
    return folder.path;
  }

  async #configure(folder: string): Promise<void> {
    const { leaseSeconds, policy, config, env } = this.options;
    const url = await this.#world.listen();
    this.#closers.push(() => this.#world.close());
    const file = join(folder, "config.json");
    const module = fileURLToPath(new URL("tools.mjs", import.meta.url));
    const providers = [{ type: "openaiCompatible", baseUrl: `${url}/v1` }];
    await writeFile(file, JSON.stringify({ providers, module, ...config }));
    this.env = {
      NATS_URL: this.nats.url,
      NATS_TOKEN: this.nats.token,
      NATS_MONITOR_URL: this.nats.monitorUrl,
      DATABASE_URL: this.databaseUrl,
      RUNNEL_KEY: this.key,
      RUNNEL_INTERNAL_KEY: this.internalKey,
      RUNNEL_LOG_ADDRESS: this.addresses.log,
      RUNNEL_SCHEDULER_ADDRESS: this.addresses.scheduler,
      RUNNEL_PROJECTIONS_ADDRESS: this.addresses.projections,
      RUNNEL_CONFIG: file,
      RUNNEL_LEASE_SECONDS: leaseSeconds?.toString(),
      HARNESS_URL: url,
      HARNESS_POLICY: policy ? "true" : undefined,
    };
    Object.assign(this.env, typeof env === "function" ? await env(this.env) : env);
  }

  #program(args: string[], port: number, env: Environment = {}): Program {
    const program = new Program([CLI, ...args, "--port", String(port)], { ...this.env, ...env });
    this.#all.set(program, args[0] === "dev" ? "dev" : args[1]!);
    return program;
  }

  async #specNameOf(runId: string): Promise<string> {
    const { commits } = await this.storage.read(runId, 0);
    return (decodeCommit(runId, commits[0]!.data).records[0]!.body!.value as { specName: string }).specName;
  }
}

/** A deployment for this test alone. */
export async function deploy(wiring: Wiring, options?: DeploymentOptions): Promise<Deployment> {
  const deployment = new Deployment(wiring, options);
  onTestFinished(() => deployment.close());
  onTestFailed(() => console.error(deployment.output));
  await deployment.start();
  return deployment;
}

/** One deployment for all the tests of a `describe`. It has started by the time that they run. */
export function sharedDeployment(wiring: Wiring, options?: DeploymentOptions): Deployment {
  const deployment = new Deployment(wiring, options);
  beforeAll(() => deployment.start());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(deployment.output)));
  afterAll(() => deployment.close());
  return deployment;
}
