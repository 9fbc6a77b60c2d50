import { once } from "node:events";
import { Argument, type Command } from "commander";
import { createLogger } from "../platform/logger.js";
import type { Running } from "../wiring/process.js";
import { PORTS, settingsFrom, type ServiceName, type Settings } from "../wiring/settings.js";

interface Flags {
  port?: string;
  config?: string;
}

function settingsWith({ port, config }: Flags): Settings {
  const { env } = process;
  return settingsFrom({ ...env, RUNNEL_PORT: port ?? env.RUNNEL_PORT, RUNNEL_CONFIG: config ?? env.RUNNEL_CONFIG });
}

/** Serves until a signal, then shuts down in order. A second signal ends the process at once. */
async function runUntilSignal(start: () => Promise<Running>): Promise<never> {
  const listening = new AbortController();
  const signalled = Promise.any(["SIGINT", "SIGTERM"].map((name) => once(process, name, { signal: listening.signal })));
  void signalled.then(() => listening.abort());
  const running = await start();
  try {
    await Promise.race([signalled, running.failed]);
  } finally {
    await running.close();
  }
  // Users' tools may hold sockets or timers open.
  process.exit(0);
}

export function addServerCommands(program: Command): void {
  program
    .command("dev")
    .description("Run all five services in one process.")
    .option("--data <dir>", "where it keeps its data", ".runnel")
    .option("--port <n>", `the gRPC port (default: ${PORTS.gateway})`)
    .option("--config <file>", "providers, tools and prices, as JSON or YAML")
    .action((flags: Flags & { data: string }) =>
      runUntilSignal(async () => {
        const settings = settingsWith(flags);
        const logger = createLogger(settings.RUNNEL_LOG_LEVEL);
        const [{ dev }, { loadConfig }] = await Promise.all([
          import("../wiring/dev.js"),
          import("../wiring/config-file.js"),
        ]);
        const config = settings.RUNNEL_CONFIG ? await loadConfig(settings.RUNNEL_CONFIG) : { models: [], options: {} };
        const running = await dev({ dataDir: flags.data, settings, logger, ...config });
        console.log(`Runnel is serving on ${running.address}`);
        return running;
      }),
    );

  program
    .command("serve")
    .description("Run one service, joined to the others over gRPC.")
    .addArgument(new Argument("<service>").choices(Object.keys(PORTS)))
    .option("--port <n>", "its gRPC port")
    .option("--config <file>", "the executor's providers, tools and prices, as JSON or YAML")
    .action((service: ServiceName, flags: Flags) =>
      runUntilSignal(async () => {
        const settings = settingsWith(flags);
        const { serve } = await import("../wiring/serve.js");
        const running = await serve(service, settings, createLogger(settings.RUNNEL_LOG_LEVEL).child({ service }));
        console.log(`The ${service} service is serving on ${running.address}`);
        return running;
      }),
    );
}
