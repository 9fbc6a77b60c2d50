import { ConfigError, Unavailable } from "../../../core/errors.js";
import { retrying } from "./api.js";
import type { Connection } from "./connection.js";
import type { MonitoredNode } from "./monitor.js";
import type { RecordsStream } from "./streams.js";

const PAYLOAD_BYTES_MIN = 1024 * 1024;
const REPLICAS_MAX = 5;
const RECHECK_MS = 60_000;

export const isAtLeast = (version: string, least: string): boolean =>
  version.localeCompare(least, "en", { numeric: true }) >= 0;

export function serverIsAtLeast({ server }: Connection, version: string): boolean {
  return isAtLeast(server.version, version);
}

export function checkServer(connection: Connection, replicas: number): void {
  const { hosts, server } = connection;
  if (!serverIsAtLeast(connection, "2.10")) {
    throw new ConfigError(`NATS at ${hosts} is ${server.version}. Runnel needs 2.10 or later, and recommends 2.15.`);
  }
  if (!server.jetStream) throw new ConfigError(`NATS at ${hosts} runs without JetStream. Enable it.`);
  if (server.maxPayload < PAYLOAD_BYTES_MIN) {
    throw new ConfigError(`NATS at ${hosts} has a max_payload of ${server.maxPayload} bytes. Runnel needs 1 MiB.`);
  }
  if (!Number.isInteger(replicas) || replicas < 1 || replicas > REPLICAS_MAX) {
    throw new ConfigError(`The number of replicas must be from 1 to ${REPLICAS_MAX}, not ${replicas}.`);
  }
  if (replicas === 1) return;
  checkReplicable(hosts, server.version);
  if (!server.clustered)
    throw new ConfigError(`NATS at ${hosts} is a single server, so it cannot keep ${replicas} replicas.`);
}

function checkReplicable(where: string, version: string): void {
  if (isAtLeast(version, "2.11")) return;
  throw new ConfigError(`NATS at ${where} is ${version}. A replicated stream is safe only on NATS 2.11 or later.`);
}

function checkEach(nodes: MonitoredNode[], replicas: number): void {
  const unsynced = nodes.filter(({ facts }) => facts?.syncs === false).map(({ host }) => host);
  if (unsynced.length > 0) {
    throw new ConfigError(
      `NATS (monitored at ${unsynced.join(", ")}) acknowledges writes before they are on disk, so a power cut can ` +
        "lose them. Set sync_interval: always in its jetstream block, or tell Runnel to accept an unsynced server.",
    );
  }
  for (const { host, facts } of nodes) if (facts && replicas > 1) checkReplicable(host, facts.version);
}

/** Only a node's monitoring port shows whether it syncs. One that is down must not keep Runnel from starting. */
export async function checkNodes({ monitor, logger }: Connection, replicas: number): Promise<MonitoredNode[]> {
  const nodes = await monitor.nodes();
  if (nodes.length === 0) {
    logger.warn(
      "No NATS monitoring URL is set, so it is unknown whether the server has sync_interval: always. " +
        "Without that, a power cut can lose acknowledged Commits.",
    );
    return nodes;
  }
  checkEach(nodes, replicas);
  const silent = nodes.filter(({ facts }) => !facts).map(({ host }) => host);
  if (silent.length === 0) return nodes;
  const message = `Cannot read /varz at ${silent.join(", ")} to check that NATS syncs every write.`;
  if (silent.length === nodes.length) throw new Unavailable(message);
  logger.warn(message);
  return nodes;
}

/** Refuses a cluster in which a node that holds Runs has no monitoring URL, and keeps an eye on all from then on. */
export async function watchNodes(connection: Connection, nodes: MonitoredNode[], streams: RecordsStream[]) {
  const { leaders, monitor, logger } = connection;
  const holders = new Set<string>();
  for (const { name } of streams) {
    const { leader = "", replicas = [] } = (await retrying(connection, () => leaders.info(name))).cluster ?? {};
    for (const holder of [leader, ...replicas.map(({ name }) => name)]) holders.add(holder);
  }
  leaders.watch(streams[0]!.name);
  if (nodes.length === 0) return;
  const unseen = [...holders].filter((holder) => !nodes.some(({ facts }) => facts?.name === holder));
  if (unseen.length > nodes.filter(({ facts }) => !facts).length) {
    throw new ConfigError(
      `The NATS node(s) ${unseen.join(", ")} hold Runs, and no monitoring URL shows whether they sync. Give the URL of every node.`,
    );
  }
  // Nodes are replaced while Runnel runs. To stop over one of them would turn a risk into an outage.
  const timer = setInterval(() => {
    if (connection.closed) return clearInterval(timer);
    monitor
      .nodes()
      .then((now) => checkEach(now, holders.size))
      .catch((error: Error) => logger.error(error.message));
  }, RECHECK_MS).unref();
}
