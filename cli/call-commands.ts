import type { Command } from "commander";
import { InvalidArgument } from "../core/errors.js";
import type { Scope } from "../sdk/types.js";
import { CALLS, ERASE_CALLS, KEY_CALLS, type Call, type Options } from "./calls.js";
import type { GatewayFlags } from "./find-gateway.js";
import { DATA_DIR, secondsFlag, textFlag } from "./flags.js";
import { readSpec } from "./input.js";
import { printJson, printWords } from "./print.js";

const GATEWAY_FLAGS = [
  textFlag("--data <dir>", "the data folder of the `runnel dev` to call").default(DATA_DIR),
  textFlag("--address <host:port>", "another gateway, whose key is in RUNNEL_KEY (env: RUNNEL_ADDRESS)"),
  secondsFlag("--retry-seconds <n>", "how long the gateway may be unavailable").default(3),
];

type Flags = GatewayFlags & Options;

function print(value: unknown, indent?: number): void {
  if (typeof value === "string") printWords(value);
  else if (value !== undefined) printJson(value, indent);
}

/** The SDK and the gateway name an option as code spells it. */
function inFlagWords(error: unknown, { flags }: Call): unknown {
  if (!(error instanceof InvalidArgument)) return error;
  const [named = "", name] = /^(?:(?:options|scope|filter): )?(\w+):/.exec(error.message) ?? [];
  const flag = flags.find((option) => option.attributeName() === name);
  return flag ? new InvalidArgument(`${flag.long}:${error.message.slice(named.length)}`) : error;
}

async function makeCall(call: Call, args: [string, string], { data, address, retrySeconds, ...flags }: Flags) {
  // A reader such as `head` may leave before the output ends.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code === "EPIPE") process.exit(0);
    throw error;
  });
  const { openClient, withTenant } = await import("./find-gateway.js");
  const client = await openClient({ data, address, retrySeconds });
  try {
    let options: Options = flags;
    if (call.scope) {
      const { tenant, principal, label: labels, ...rest } = flags;
      const asked: Scope = { ...(tenant && { tenant }), principal, labels };
      const scoped = call.scope === "required" || tenant || principal;
      options = { ...rest, scope: scoped ? await withTenant(client, asked) : undefined };
    }
    const result = call.run(client, args, options);
    if (result instanceof Promise) print(await result, 2);
    else for await (const item of result) print(item);
  } catch (error) {
    throw inFlagWords(error, call);
  } finally {
    await client.close();
  }
}

export function addCall(parent: Command, call: Call): void {
  const command = parent.command(call.usage).description(call.about);
  for (const flag of [...call.flags, ...GATEWAY_FLAGS]) command.addOption(flag);
  command.action(() => makeCall(call, command.args as [string, string], command.opts()));
}

export function addCallCommands(program: Command): void {
  program
    .command("validate <file>")
    .description("Check the form of a JSON or YAML Spec, with no server.")
    .action(async (file: string) => {
      const [{ validateSpec }, { versionOf }] = await Promise.all([
        import("../core/spec/validate.js"),
        import("../core/spec/version.js"),
      ]);
      const spec = validateSpec(await readSpec(file));
      printJson({ hash: versionOf(spec).hash, spec }, 2);
    });
  for (const call of CALLS) addCall(program, call);
  const erase = program.command("erase").description("Stop and remove a Run, a Thread or a tenant, for good.");
  for (const call of ERASE_CALLS) addCall(erase, call);
  const keys = program.command("keys").description("Create, list and revoke keys.");
  for (const call of KEY_CALLS) addCall(keys, call);
}
