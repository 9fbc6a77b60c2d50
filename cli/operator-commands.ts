import { Argument, Option, type Command } from "commander";
import type { ServiceName } from "../wiring/settings.js";
import type { DoctorFlags } from "./doctor/doctor.js";
import { DATA_DIR, textFlag } from "./flags.js";
import type { SecretsFlags } from "./secrets.js";
import { SERVICES } from "./servers.js";

export function addOperatorCommands(program: Command): void {
  program
    .command("doctor")
    .description("Check the settings here and all that they name, and say how to fix what is wrong.")
    .addArgument(new Argument("[service]", "check only what this service needs").choices(SERVICES))
    .addOption(textFlag("--config <file>", "an executor's config file to check (env: RUNNEL_CONFIG)"))
    .addOption(textFlag("--data <dir>", "the data folder of the `runnel dev` to check").default(DATA_DIR))
    .addOption(
      textFlag("--address <host:port>", "a gateway to check, whose key is in RUNNEL_KEY (env: RUNNEL_ADDRESS)"),
    )
    .action(async (service: ServiceName | undefined, flags: DoctorFlags) => {
      const exit = await (await import("./doctor/doctor.js")).doctor(service, flags);
      // A config's module may hold sockets or timers open.
      process.stdout.write("", () => process.exit(exit));
    });

  program
    .command("secrets <dir>")
    .description("Make the passwords and certificates for Kubernetes or Compose, or renew the certificates.")
    .addOption(textFlag("--namespace <name>", "the Kubernetes namespace: runnel, unless set"))
    .addOption(
      new Option("--host <name>", "a name that clients reach the gateway by; may be repeated").argParser(
        (host, earlier: string[] = []) => [...earlier, host],
      ),
    )
    .action(async (dir: string, flags: SecretsFlags) => (await import("./secrets.js")).writeSecrets(dir, flags));
}
