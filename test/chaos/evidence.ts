import { connect } from "nats";
import { Commit } from "../../gen/runnel/v1/record.js";
import type { RunSummary } from "../../sdk/index.js";
import { streamsOn } from "../servers/nats-cluster.js";
import { eventually, type Cluster } from "./cluster.js";
import type { Load, Told } from "./load.js";
import type { Effect } from "./outside.js";

/** A Record, flattened. */
export type Fact = { seq: number; type: string; [field: string]: any };

export interface Evidence {
  told: Told;
  effects: Effect[];
  /** By Run, as JetStream holds them. */
  logs: Record<string, { tenant: string; facts: Fact[] }>;
  /** What `list` gives. */
  rows: RunSummary[];
  /** How many Commits each NATS node holds. */
  copies: number[];
  /** The lines that the services have written. */
  output: string[];
}

const STREAM = "RUNNEL_RECORDS_0";
const READS_AT_ONCE = 200;
/** For the Runs that no user waits for: those that a late message started. */
const STRAGGLERS_MS = 30_000;

/** With the plain NATS client and the generated decoder, and none of Runnel's own reading or folding. */
async function readLogs({ nats }: Cluster): Promise<Evidence["logs"]> {
  const connection = await connect({ servers: nats.url.split(","), token: nats.token });
  try {
    const { streams } = await connection.jetstreamManager({ timeout: 30_000 });
    const last = (await streams.info(STREAM)).state.last_seq;
    const logs: Evidence["logs"] = {};
    // From the leader, position by position: a consumer could land on a replica that is behind.
    for (let from = 1; from <= last; from += READS_AT_ONCE) {
      const length = Math.min(READS_AT_ONCE, last - from + 1);
      const reads = Array.from({ length }, (_, index) => streams.getMessage(STREAM, { seq: from + index }));
      for (const { data } of await Promise.all(reads)) {
        const { runId, scope, records } = Commit.decode(data);
        const { facts } = (logs[runId] ??= { tenant: scope!.tenant, facts: [] });
        for (const { seq, timeMs, body } of records) {
          const type = body!.$case.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
          facts.push({ ...body!.value, seq, timeMs, type });
        }
      }
    }
    return logs;
  } finally {
    await connection.close();
  }
}

/** To be called once every part is up and the load has ended. */
export async function gather(cluster: Cluster, { told }: Load): Promise<Evidence> {
  const client = cluster.connect();
  const isQuiet = async () => {
    const { runs } = await client.usage();
    return runs === (await client.usage({ lifecycle: "settled" })).runs;
  };
  // What is still wrong after these waits is for the checker to name.
  await eventually("all Runs have settled", isQuiet, STRAGGLERS_MS).catch(() => {});
  const rows: RunSummary[] = [];
  for (let pageToken: string | null | undefined; pageToken !== null;) {
    const page = await client.list({ pageSize: 1000, pageToken });
    rows.push(...page.runs);
    pageToken = page.nextPageToken;
  }
  let copies: number[] = [];
  const twoAgree = async () => {
    const nodes = await Promise.all(cluster.nats.nodes.map(streamsOn));
    copies = nodes.map((streams) => streams.find(({ name }) => name === STREAM)?.state.messages ?? 0);
    return copies.filter((count) => count === Math.max(...copies)).length > 1;
  };
  await eventually("two NATS nodes agree", twoAgree, STRAGGLERS_MS).catch(() => {});
  return {
    told,
    effects: cluster.outside.effects,
    logs: await readLogs(cluster),
    rows,
    copies,
    output: cluster.output.split("\n"),
  };
}
