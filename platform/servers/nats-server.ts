import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile, rename, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { ConfigError, PortInUse, StorageFull } from "../../core/errors.js";
import { Issuer, ISSUER_SEED, newIssuerSeed } from "../subscribers/issuer.js";
import { folderError, lockFolder } from "./folder-lock.js";
import { ACCOUNT, accountsConfig } from "./nats-accounts.js";
import { natsBinary } from "./nats-binary.js";
import { EndedBeforeReady, startTethered } from "./tether.js";

const HOST = "127.0.0.1";

export interface NatsServerOptions {
  dataDir: string;
  /** A free one if unset or 0. */
  port?: number;
  /** nats-server's own default is three quarters of the free disk. */
  maxStoreBytes?: number;
  /** The program to run, in place of the one that `natsBinary` finds. */
  binary?: string;
}

export interface NatsServer {
  url: string;
  monitorUrl: string;
  token: string;
  /** Signs the logins of subscribers. */
  issuerSeed: string;
  pid: number;
  /** Resolves once the server has ended and its folder is free. */
  stop: () => Promise<void>;
}

/** Starts a private JetStream that syncs before it acknowledges, and that ends with this process at the latest. */
export async function startNatsServer(options: NatsServerOptions): Promise<NatsServer> {
  const { port = 0, maxStoreBytes } = options;
  if (!Number.isInteger(port) || port < 0 || port > 65535) {
    throw new ConfigError(`The NATS port must be a whole number from 0 to 65535, not ${port}.`);
  }
  if (maxStoreBytes !== undefined && !(Number.isSafeInteger(maxStoreBytes) && maxStoreBytes > 0)) {
    throw new ConfigError(`maxStoreBytes must be a positive whole number, not ${maxStoreBytes}.`);
  }
  const dataDir = resolve(options.dataDir);
  const binary = options.binary ?? (await natsBinary());
  const lock = await lockFolder(dataDir);
  try {
    const token = await keptSecret(join(dataDir, "token"), /^[0-9a-f]{64}$/, () => randomBytes(32).toString("hex"));
    const issuerSeed = await keptSecret(join(dataDir, "issuer"), ISSUER_SEED, newIssuerSeed);
    const configFile = join(dataDir, "nats.conf");
    await keepPrivately(configFile, configText(token, issuerSeed, maxStoreBytes));
    await moveIntoAccount(join(dataDir, "jetstream"));

    const addresses = { url: "", monitorUrl: "" };
    // The folder is an argument so that no path has to be quoted in the config's syntax. Port -1 is any free one.
    const args = ["--config", configFile, "--store_dir", dataDir, "--port", String(port || -1)];
    const server = await startTethered(binary, args, {
      // The server itself holds the lock, so the folder is free exactly when nothing can write to it any more.
      heldFd: lock.fd,
      // All that it acknowledged is on disk, and the next start should not have to wait.
      orphanSignal: "KILL",
      isReady(line) {
        const [, listener, address] =
          /\] (Starting http monitor|Listening for client connections) on (\S+)$/.exec(line) ?? [];
        if (listener === "Starting http monitor") addresses.monitorUrl = `http://${address}`;
        else if (listener) addresses.url = `nats://${address}`;
        return line.endsWith("] Server is ready") && addresses.url !== "";
      },
    });
    return { ...addresses, token, issuerSeed, ...server };
  } catch (error) {
    throw error instanceof EndedBeforeReady ? startError(error, dataDir, port) : folderError(dataDir, error);
  } finally {
    await lock.close();
  }
}

function configText(token: string, issuerSeed: string, maxStoreBytes: number | undefined): string {
  return `# Written by Runnel at each start.
host: "${HOST}"
http: "${HOST}:-1"
${accountsConfig(`"${token}"`, `"${new Issuer(issuerSeed).publicKey}"`)}jetstream {
  sync_interval: always
  ${maxStoreBytes === undefined ? "" : `max_file_store: ${maxStoreBytes}`}
}
`;
}

/** A server without accounts keeps its streams under `$G`, where one with accounts would not look. */
async function moveIntoAccount(store: string): Promise<void> {
  if (existsSync(join(store, "$G"))) await rename(join(store, "$G"), join(store, ACCOUNT));
}

async function keptSecret(path: string, form: RegExp, make: () => string): Promise<string> {
  const kept = existsSync(path) ? (await readFile(path, "utf8")).trim() : "";
  const secret = form.test(kept) ? kept : make();
  await keepPrivately(path, secret);
  return secret;
}

/** Writes only a change, so that a restart needs no room on a full disk. */
async function keepPrivately(path: string, text: string): Promise<void> {
  if (existsSync(path) && (await readFile(path, "utf8")) === text) return;
  await writeFile(`${path}.new`, text, { mode: 0o600 });
  await rename(`${path}.new`, path);
}

function startError({ message }: EndedBeforeReady, dataDir: string, port: number): Error {
  if (message.includes("address already in use")) return new PortInUse(`Port ${port}, chosen for NATS, is in use.`);
  if (message.includes("no space left on device")) return new StorageFull(`The disk of ${dataDir} is full.`);
  return new ConfigError(`nats-server did not start on ${dataDir}:\n${message}`);
}
