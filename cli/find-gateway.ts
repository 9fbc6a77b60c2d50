import { readFile } from "node:fs/promises";
import { messageOf } from "../core/check.js";
import { AccessDenied, ConfigError, InvalidArgument } from "../core/errors.js";
import type { Client } from "../sdk/client.js";
import { connect } from "../sdk/connect.js";
import type { Scope } from "../sdk/types.js";
import { devFiles } from "../wiring/dev-files.js";
import { clientTlsIn, tlsSettingsFrom } from "../wiring/tls.js";

export interface GatewayFlags {
  data: string;
  address?: string;
  retrySeconds: number;
}

const LOCAL_TENANT = "local";

/** A variable that is empty counts as unset. */
const variable = (name: string): string | undefined => process.env[name]?.trim() || undefined;

async function lineOf(path: string): Promise<string | undefined> {
  try {
    return (await readFile(path, "utf8")).trim() || undefined;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw new ConfigError(`--data cannot be read: ${messageOf(error)}.`);
  }
}

export async function findGateway({ data, address = variable("RUNNEL_ADDRESS") }: Omit<GatewayFlags, "retrySeconds">) {
  const key = variable("RUNNEL_KEY");
  if (address && key) return { address, key };
  const files = devFiles(data);
  const own = await lineOf(files.address);
  if (address && address !== own) {
    const why = own ? ` The key in ${data} goes only to its own server, at ${own}.` : "";
    throw new ConfigError(`Set RUNNEL_KEY to a key of the gateway at ${address}.${why}`);
  }
  if (!own)
    throw new ConfigError(`No \`runnel dev\` is running on ${data}. Start one, or give its --data, or an --address.`);
  const found = key ?? (await lineOf(files.key));
  if (!found) throw new ConfigError(`The \`runnel dev\` on ${data} was started with RUNNEL_KEY. Set it here too.`);
  return { address: own, key: found };
}

export async function openClient(flags: GatewayFlags): Promise<Client> {
  const { address, key } = await findGateway(flags);
  const tls = clientTlsIn(tlsSettingsFrom(process.env));
  try {
    return connect(address, { key, tls, retrySeconds: flags.retrySeconds });
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    const source = flags.address ? "--address" : "RUNNEL_ADDRESS";
    throw new ConfigError(error.message.replace(/^address:/, `${source}:`).replace(/(^|; )key:/, "$1RUNNEL_KEY:"));
  }
}

/** A tenant key brings its own tenant, and a service key acts for the local one unless it is told another. */
export async function withTenant(client: Client, scope: Scope): Promise<Scope> {
  if (scope.tenant) return scope;
  // Only the gateway knows a key's kind. It checks the Scope first, and no Version has an empty name.
  const refusal = await client.dispatch("", { scope: { tenant: LOCAL_TENANT } }).catch((error: unknown) => error);
  if (refusal instanceof AccessDenied) return scope;
  if (refusal instanceof InvalidArgument) return { ...scope, tenant: LOCAL_TENANT };
  throw refusal;
}
