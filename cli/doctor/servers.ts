import { messageOf } from "../../core/check.js";
import { ConfigError } from "../../core/errors.js";
import { openPostgres } from "../../platform/database/postgres.js";
import { createLogger } from "../../platform/logger.js";
import { inspectJetStream, type Inspection } from "../../platform/storage/jetstream/inspect.js";
import { isAtLeast } from "../../platform/storage/jetstream/server-checks.js";
import { jetStreamOptionsIn } from "../../wiring/process.js";
import type { Settings } from "../../wiring/settings.js";
import { serverLinksIn } from "../../wiring/tls.js";
import { ok, problem, unreachable, warning, type Finding } from "./findings.js";

/** nats-server stops saving a stream's index at a million subjects, and each Run is one. */
const RUNS_PER_STREAM_WARNING = 800_000;

function* checkNodes({ nodes, streams, clustered }: Inspection, settings: Settings): Iterable<Finding> {
  const monitorFix = "List each node's monitoring URL in NATS_MONITOR_URL.";
  if (nodes.length === 0) yield warning("It is unknown whether NATS syncs each write.", monitorFix);
  const refused = settings.RUNNEL_ACCEPT_UNSYNCED ? warning : problem;
  for (const { host, facts } of nodes) {
    if (!facts) {
      const fix = "Check that the node is up, that NATS_MONITOR_URL has its scheme right, and RUNNEL_TLS_CA_FILE.";
      yield (nodes.some((node) => node.facts) ? warning : refused)(`The monitoring at ${host} cannot be read.`, fix);
    } else if (facts.syncs) yield ok(`The node monitored at ${host} syncs each write.`);
    else {
      const text = `The node monitored at ${host} acknowledges writes that a power cut can lose.`;
      yield refused(text, "Set `sync_interval: always` in its jetstream block, and restart it.");
    }
  }
  if (!clustered || nodes.length === 0 || nodes.some(({ facts }) => !facts)) return;
  const holders = new Set(streams.flatMap(({ leader, followers }) => [leader, ...followers.map(({ name }) => name)]));
  for (const holder of holders)
    if (holder && !nodes.some(({ facts }) => facts?.name === holder))
      yield refused(`The node ${holder} holds data, and nothing shows whether it syncs.`, monitorFix);
}

function* checkStreams({ streams, clustered }: Inspection, settings: Settings): Iterable<Finding> {
  const count = streams.filter(({ holdsRuns }) => holdsRuns).length;
  if (count === 0) yield ok("It has no streams yet. The first service to start makes them.");
  else if (count !== settings.RUNNEL_STREAMS)
    yield problem(`Its Runs are in ${count} stream(s), which is not what is set.`, `Set RUNNEL_STREAMS to ${count}.`);
  for (const { name, replicas, subjects, holdsRuns, leader, followers } of streams) {
    const behind = followers.filter(({ current }) => !current).map((follower) => follower.name);
    if (clustered && !leader) yield problem(`${name} has no leader.`, "Bring up a majority of its nodes.");
    else if (behind.length > 0)
      yield warning(`${name} is behind on ${behind.join(", ")}.`, "Bring those nodes up before you stop another.");
    else if (replicas < (clustered ? Math.max(3, settings.RUNNEL_REPLICAS) : 1))
      yield warning(`${name} has ${replicas} replica(s).`, "Set RUNNEL_REPLICAS to 3 or 5, and restart a service.");
    else yield ok(`${name} has ${replicas} replica(s).`);
    if (holdsRuns && subjects > RUNS_PER_STREAM_WARNING)
      yield warning(`${name} holds ${subjects} Runs, and should stay under a million.`, "See docs/sizing.md.");
  }
}

export async function* checkNats(url: string, settings: Settings): AsyncIterable<Finding> {
  let found: Inspection;
  try {
    found = await inspectJetStream(jetStreamOptionsIn(url, settings, createLogger("silent")));
  } catch (error) {
    yield error instanceof ConfigError
      ? problem(error, "Correct the NATS_ settings, or the server's config as docs/operating.md shows it.")
      : unreachable(error, "NATS_URL");
    return;
  }
  const text = `${found.hosts} is nats-server ${found.version}.`;
  yield isAtLeast(found.version, "2.15") ? ok(text) : warning(text, "Use 2.15, which is much faster under load.");
  if (found.diskIsFull) yield problem("Its disk is full.", "Make room, and restart nats-server.");
  yield* checkNodes(found, settings);
  yield* checkStreams(found, settings);
}

const ABOUT = `select current_setting('server_version') as version, pg_is_in_recovery() as standby,
  coalesce(has_schema_privilege(current_schema(), 'create'), false) as creates,
  (select ssl from pg_stat_ssl where pid = pg_backend_pid()) as tls`;

export async function* checkPostgres(url: string, settings: Settings): AsyncIterable<Finding> {
  const database = openPostgres(url, createLogger("silent"), serverLinksIn(settings));
  try {
    const [about] = await database.query<{ version: string; standby: boolean; creates: boolean; tls: boolean }>(ABOUT);
    if (about?.standby) yield problem("It is a standby, which takes no writes.", "Point DATABASE_URL at the primary.");
    else if (!about?.creates)
      yield problem(
        "This user cannot create tables.",
        "Grant it CREATE on the schema, or make it the database's owner.",
      );
    else yield ok(`It is ${about.version}, reached ${about.tls ? "over TLS" : "in the clear"}.`);
  } catch (error) {
    yield /password|pg_hba|does not exist/.test(messageOf(error))
      ? problem(error, "Correct the user, password, database or sslmode in DATABASE_URL.")
      : unreachable(error, "DATABASE_URL");
  } finally {
    await database.close();
  }
}
