import { ConfigError, Unavailable } from "../../../core/errors.js";
import type { Connection } from "./connection.js";

const PAYLOAD_BYTES_MIN = 1024 * 1024;

export function serverIsAtLeast({ server }: Connection, version: string): boolean {
  return server.version.localeCompare(version, "en", { numeric: true }) >= 0;
}

export function checkServer(connection: Connection): void {
  const { hosts, server } = connection;
  if (!serverIsAtLeast(connection, "2.10")) {
    throw new ConfigError(`NATS at ${hosts} is ${server.version}. Runnel needs 2.10 or later, and recommends 2.15.`);
  }
  if (!server.jetStream) throw new ConfigError(`NATS at ${hosts} runs without JetStream. Enable it.`);
  if (server.maxPayload < PAYLOAD_BYTES_MIN) {
    throw new ConfigError(`NATS at ${hosts} has a max_payload of ${server.maxPayload} bytes. Runnel needs 1 MiB.`);
  }
}

/** Only a node's monitoring port shows whether it syncs. One that is down must not keep Runnel from starting. */
export async function checkSync({ monitor, logger }: Connection): Promise<void> {
  const nodes = await monitor.syncSettings();
  if (nodes.length === 0) {
    logger.warn(
      "No NATS monitoring URL is set, so it is unknown whether the server has sync_interval: always. " +
        "Without that, a power cut can lose acknowledged Commits.",
    );
    return;
  }
  const unsynced = nodes.filter((node) => node.syncs === false).map((node) => node.host);
  if (unsynced.length > 0) {
    throw new ConfigError(
      `NATS (monitored at ${unsynced.join(", ")}) acknowledges writes before they are on disk, so a power cut can ` +
        "lose them. Set sync_interval: always in its jetstream block, or tell Runnel to accept an unsynced server.",
    );
  }
  const silent = nodes.filter((node) => node.syncs === undefined).map((node) => node.host);
  if (silent.length === 0) return;
  const message = `Cannot read /varz at ${silent.join(", ")} to check that NATS syncs every write.`;
  if (silent.length === nodes.length) throw new Unavailable(message);
  logger.warn(message);
}
