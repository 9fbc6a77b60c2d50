import { once } from "node:events";
import { rm } from "node:fs/promises";
import { Argument, type Command } from "commander";
import { ConfigError } from "../core/errors.js";
import { devFiles } from "../wiring/dev-files.js";
import type { Running } from "../wiring/process.js";
import type { ServiceName } from "../wiring/settings.js";
import { countFlag, DATA_DIR, textFlag } from "./flags.js";

/** Listed here because the settings, which have them too, take long to load. */
export const SERVICES: ServiceName[] = ["gateway", "log", "scheduler", "executor", "projections"];

interface Flags {
  port?: number;
  config?: string;
}

/** A URL is otherwise read only by the part that uses it, which does not know the variable's name. */
async function checkUrl(variable: string, read: () => Promise<unknown>): Promise<void> {
  try {
    await read();
  } catch (error) {
    throw error instanceof ConfigError ? new ConfigError(`${variable}: ${error.message}`) : error;
  }
}

async function setUp({ port, config }: Flags) {
  const [{ settingsFrom }, { createLogger }] = await Promise.all([
    import("../wiring/settings.js"),
    import("../platform/logger.js"),
  ]);
  const { env } = process;
  const settings = settingsFrom({
    ...env,
    RUNNEL_PORT: port?.toString() ?? env.RUNNEL_PORT,
    RUNNEL_CONFIG: config ?? env.RUNNEL_CONFIG,
  });
  const logger = createLogger(settings.RUNNEL_LOG_LEVEL);
  const { NATS_URL, DATABASE_URL } = settings;
  if (NATS_URL)
    await checkUrl("NATS_URL", async () =>
      (await import("../platform/storage/jetstream/server-url.js")).parseServers(NATS_URL),
    );
  if (DATABASE_URL)
    await checkUrl("DATABASE_URL", async () =>
      (await import("../platform/database/postgres.js")).openPostgres(DATABASE_URL, logger).close(),
    );
  return { settings, logger };
}

/** Serves until a signal, then shuts down in order. A second signal ends the process at once. */
async function runUntilSignal<Started extends Running>(
  start: () => Promise<Started>,
  meanwhile?: (running: Started) => Promise<void>,
): Promise<never> {
  const listening = new AbortController();
  const signalled = Promise.any(["SIGINT", "SIGTERM"].map((name) => once(process, name, { signal: listening.signal })));
  void signalled.then(() => listening.abort());
  const running = await start();
  try {
    await Promise.race([signalled, Promise.all([running.failed, meanwhile?.(running)])]);
  } finally {
    await running.close();
  }
  // Users' tools may hold sockets or timers open.
  process.exit(0);
}

async function runDev(flags: Flags & { data: string; demo?: true }): Promise<never> {
  const demo = flags.demo && (await import("./demo.js"));
  async function start() {
    const { settings, logger } = await setUp(flags);
    const given = await (await import("../wiring/config-file.js")).loadConfig(settings.RUNNEL_CONFIG);
    const { dev } = await import("../wiring/dev.js");
    const running = await dev({ dataDir: flags.data, settings, logger, ...(demo?.withDemo(given) ?? given) });
    console.log(`Runnel is serving on ${running.address}`);
    // Otherwise the command line would send the key to whatever takes the port next.
    return {
      ...running,
      close: () => rm(devFiles(flags.data).address, { force: true }).finally(() => running.close()),
    };
  }
  return runUntilSignal(start, demo && ((running) => demo.demoOn(running, flags.data)));
}

function runService(service: ServiceName, flags: Flags): Promise<never> {
  return runUntilSignal(async () => {
    const { settings, logger } = await setUp(flags);
    const { serve } = await import("../wiring/serve.js");
    const running = await serve(service, settings, logger.child({ service }));
    console.log(`The ${service} service is serving on ${running.address}`);
    return running;
  });
}

async function rebuild(): Promise<void> {
  const { settings, logger } = await setUp({});
  const { rebuildReadModels } = await import("../wiring/rebuild.js");
  console.log(`The read models are rebuilt. Runs: ${await rebuildReadModels(settings, logger)}.`);
}

export function addServerCommands(program: Command): void {
  const port = () => countFlag("--port <n>", "the gRPC port; 0 takes a free one", 0, 65535);
  const config = () => textFlag("--config <file>", "the executor's providers, tools and prices, as JSON or YAML");

  program
    .command("demo")
    .description("Show a Run from dispatch to report, in memory and with a scripted model.")
    .action(async () => (await import("./demo.js")).demoInMemory());

  program
    .command("dev")
    .description("Run all five services in one process.")
    .addOption(textFlag("--data <dir>", "where it keeps its data").default(DATA_DIR))
    .addOption(port())
    .addOption(config())
    .option("--demo", "also serve the demo agent, under the alias `demo`, and run it once")
    .action(runDev);

  program
    .command("serve")
    .description("Run one service, joined to the others over gRPC.")
    .addArgument(new Argument("<service>").choices(SERVICES))
    .addOption(port())
    .addOption(config())
    .action(runService);

  program
    .command("projections")
    .description("Look after the read models.")
    .command("rebuild")
    .description("Build them anew from the logs, with the projections service's settings. That may go on running.")
    .action(rebuild);
}
