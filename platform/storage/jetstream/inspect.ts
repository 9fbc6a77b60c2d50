import { ask, refusal } from "./api.js";
import { Connection } from "./connection.js";
import type { JetStreamOptions } from "./index.js";
import { Monitor, type MonitoredNode } from "./monitor.js";
import { checkServer } from "./server-checks.js";
import { KEYS_STREAM, recordsStream } from "./subjects.js";

export interface InspectedStream {
  name: string;
  holdsRuns: boolean;
  replicas: number;
  subjects: number;
  /** Unset on a single server, and while a cluster has no leader for it. */
  leader: string | undefined;
  followers: { name: string; current: boolean }[];
}

export interface Inspection {
  hosts: string;
  version: string;
  clustered: boolean;
  nodes: MonitoredNode[];
  diskIsFull: boolean;
  streams: InspectedStream[];
}

interface Listing {
  streams?: {
    config: { name: string; num_replicas: number };
    state: { num_subjects?: number };
    cluster?: { leader?: string; replicas?: { name: string; current: boolean }[] };
  }[];
  /** Those whose leader did not answer. */
  missing?: string[];
}

const holdsRuns = (name: string): boolean => name === recordsStream(Number(/\d+$/.exec(name)?.[0]));

/** Looks at a JetStream as `openJetStream` would, but makes and changes nothing. */
export async function inspectJetStream(options: JetStreamOptions): Promise<Inspection> {
  const monitor = new Monitor(options.monitorUrls ?? [], options.caFile);
  const connection = await Connection.open(options.url, options.token, monitor, options.logger, options);
  try {
    checkServer(connection, options.replicas ?? 1);
    const [nodes, diskIsFull, listing] = await Promise.all([
      monitor.nodes(),
      monitor.diskIsFull(),
      ask<Listing>(connection, "STREAM.LIST"),
    ]);
    if (listing.error) throw refusal(listing.error);
    const streams = (listing.streams ?? []).map(({ config: { name, num_replicas }, state, cluster }) => ({
      name,
      holdsRuns: holdsRuns(name),
      replicas: num_replicas,
      subjects: state.num_subjects ?? 0,
      leader: cluster?.leader,
      followers: cluster?.replicas ?? [],
    }));
    for (const name of listing.missing ?? [])
      streams.push({ name, holdsRuns: holdsRuns(name), replicas: 0, subjects: 0, leader: undefined, followers: [] });
    const { version, clustered } = connection.server;
    const own = streams.filter((stream) => stream.holdsRuns || stream.name === KEYS_STREAM);
    return { hosts: connection.hosts, version, clustered, nodes, diskIsFull, streams: own };
  } finally {
    await connection.close();
  }
}
