import { ConfigError } from "../../../core/errors.js";
import { ask, refusal, retrying, type Answer } from "./api.js";
import { storageFull } from "./conditional-write.js";
import type { Connection } from "./connection.js";
import { createValue } from "./keys.js";
import { serverIsAtLeast } from "./server-checks.js";
import { KEYS_PREFIX, KEYS_STREAM, SLOTS, SLOT_MAP_SUBJECT, recordsStream } from "./subjects.js";

export interface RecordsStream {
  index: number;
  name: string;
  /** Whether to write in atomic batches: the server, asked back, takes them, and does not group its syncs by itself. */
  atomic: boolean;
}

interface StreamConfig extends Record<string, unknown> {
  name: string;
  subjects: string[];
  num_replicas: number;
}
type StreamInfo = { config: StreamConfig };

const STREAM_NOT_FOUND = 10059;
const NOT_ENABLED_FOR_ACCOUNT = 10039;
/** Too few nodes are up, as while a cluster starts. */
const NO_PEERS = 10005;

/** A stream with any other value of these drops data by itself. Sizes are the operator's to change. */
const KEEPS_DATA = { storage: "file", retention: "limits", discard: "new", max_age: 0 };

/** Finds or makes the streams. Gives those that hold Runs, and which of them owns each slot. */
export async function openStreams(
  connection: Connection,
  count: number,
  replicas: number,
): Promise<{ streams: RecordsStream[]; slots: number[] }> {
  const keys = await openStream(
    connection,
    { name: KEYS_STREAM, subjects: [`${KEYS_PREFIX}>`, SLOT_MAP_SUBJECT], num_replicas: replicas, allow_direct: true },
    { ...KEEPS_DATA, max_msgs_per_subject: 1 },
  );
  // While a replica is out of touch, reads are direct gets.
  if (connection.server.clustered && !keys.allow_direct) await update(connection, { ...keys, allow_direct: true });
  const slots = Array.from({ length: SLOTS }, (_, slot) => slot % count);
  await agreeOnSlots(connection, slots);
  const streams = Array.from({ length: count }, (_, index) => openRecordsStream(connection, index, slots, replicas));
  return { streams: await Promise.all(streams), slots };
}

async function agreeOnSlots(connection: Connection, slots: number[]): Promise<void> {
  const wanted = JSON.stringify(slots);
  const stored = Buffer.from(await createValue(connection, SLOT_MAP_SUBJECT, Buffer.from(wanted))).toString();
  if (stored === wanted) return;
  const [was, now] = [new Set(JSON.parse(stored) as number[]).size, new Set(slots).size];
  throw new ConfigError(
    `This store spreads its Runs over ${was} stream(s), and the setting is ${now}. ` +
      `Set it to ${was}: a Run that moved to another stream could be admitted twice.`,
  );
}

async function openRecordsStream(
  connection: Connection,
  index: number,
  slots: number[],
  replicas: number,
): Promise<RecordsStream> {
  const name = recordsStream(index);
  const batches = serverIsAtLeast(connection, "2.12");
  let config = await openStream(
    connection,
    {
      name,
      num_replicas: replicas,
      subjects: slots.flatMap((owner, slot) => (owner === index ? [`runnel.records.${slot}.>`] : [])),
      republish: { src: "runnel.records.>", dest: "runnel.live.>" },
      ...(batches && { allow_atomic: true }),
    },
    { ...KEEPS_DATA, max_msgs_per_subject: -1, allow_direct: true },
  );
  if (batches && config.allow_atomic !== true) {
    // The stream was made before the server was upgraded.
    config = await update(connection, { ...config, allow_atomic: true });
  }
  return { index, name, atomic: config.allow_atomic === true && config.num_replicas === 1 };
}

function update(connection: Connection, config: StreamConfig): Promise<StreamConfig> {
  const { name } = config;
  return retrying(connection, async () => configOf(name, await ask(connection, `STREAM.UPDATE.${name}`, config)));
}

/** Looks before it creates: on some versions, creating a stream again makes a replica that was down drop its copy. */
async function openStream(connection: Connection, initial: StreamConfig, required: object): Promise<StreamConfig> {
  const { name } = initial;
  const lookUp = () => ask<StreamInfo>(connection, `STREAM.INFO.${name}`);
  const config = await retrying(connection, async () => {
    const found = await lookUp();
    if (found.error?.err_code !== STREAM_NOT_FOUND) return configOf(name, found);
    const created = await ask<StreamInfo>(connection, `STREAM.CREATE.${name}`, { ...initial, ...required });
    // Another process may have been first.
    const raced = created.error && (await lookUp());
    return configOf(name, raced && !raced.error ? raced : created);
  });
  for (const [setting, value] of Object.entries(required)) {
    if (config[setting] === value) continue;
    throw new ConfigError(`Stream ${name} has ${setting} = ${String(config[setting])}. Runnel needs ${String(value)}.`);
  }
  if (config.persist_mode === "async")
    throw new ConfigError(`Stream ${name} has persist_mode = async, which never syncs.`);
  if (config.num_replicas > 1 && !serverIsAtLeast(connection, "2.11")) {
    throw new ConfigError(`Stream ${name} is replicated, which is safe only on NATS 2.11 or later.`);
  }
  const { num_replicas } = initial;
  return config.num_replicas < num_replicas ? update(connection, { ...config, num_replicas }) : config;
}

function configOf(name: string, answer: Answer<StreamInfo>): StreamConfig {
  const { error } = answer;
  if (!error) return answer.config;
  const passing = error.err_code === NO_PEERS || (error.code === 503 && error.err_code !== NOT_ENABLED_FOR_ACCOUNT);
  throw (
    storageFull(error) ??
    (passing ? refusal(error) : new ConfigError(`Cannot use stream ${name}: ${error.description}.`))
  );
}
