// What a release stored, as messages and rows rather than as any server's files.
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { brotliCompressSync, brotliDecompressSync } from "node:zlib";
import { connect, type StreamConfig } from "nats";
import { loginWith } from "../../platform/servers/nats-accounts.js";
import type { Database } from "../../platform/database/database.js";
import { migrate } from "../../platform/database/migrate.js";
import { MIGRATIONS } from "../../services/projections/migrations.js";
import type { TestNats } from "../servers/index.js";

export interface Sample {
  writtenMs: number;
  streams: { config: Partial<StreamConfig>; messages: [position: number, subject: string, base64: string][] }[];
  /** Each table's rows are JSON text, so that no cost is rounded. */
  database: { migrations: string[]; tables: Record<string, string> };
  /** A folder of blobs, as base64 by path. */
  files?: Record<string, string>;
  /** Ids by the names that the story gave them. */
  runs: Record<string, string>;
  secrets: Record<string, string>;
  /** What the release answered. */
  views: object;
}

const FOLDER = fileURLToPath(new URL("samples/", import.meta.url));

export const sampleNames = () => readdirSync(FOLDER).map((file) => file.replace(".json.br", ""));

export const readSample = (name: string): Sample =>
  JSON.parse(brotliDecompressSync(readFileSync(`${FOLDER}${name}.json.br`)).toString());

/** A sample stands for data that users hold, so none is ever replaced. */
export const writeSample = (name: string, sample: Sample) =>
  writeFileSync(`${FOLDER}${name}.json.br`, brotliCompressSync(JSON.stringify(sample)), { flag: "wx" });

/** The settings that every supported nats-server has. */
const PORTABLE = [
  ...["name", "subjects", "storage", "retention", "discard", "max_age"],
  ...["max_msgs_per_subject", "allow_direct", "republish"],
];

export async function dumpStreams({ url, token }: TestNats): Promise<Sample["streams"]> {
  const connection = await connect({ servers: url, ...loginWith(token) });
  const manager = await connection.jetstreamManager();
  const streams: Sample["streams"] = [];
  for await (const { config, state } of manager.streams.list()) {
    const messages: Sample["streams"][number]["messages"] = [];
    for (let seq = 0; seq < state.last_seq;) {
      const next = await manager.streams
        .getMessage(config.name, { seq: seq + 1, next_by_subj: ">" } as any)
        .catch((error) => {
          // The stream's last messages have been removed.
          if (error.api_error?.err_code !== 10037) throw error;
        });
      if (!next) break;
      messages.push([(seq = next.seq), next.subject, Buffer.from(next.data).toString("base64")]);
    }
    const portable = Object.entries(config).filter(([setting]) => PORTABLE.includes(setting));
    streams.push({ config: Object.fromEntries(portable), messages });
  }
  await connection.close();
  return streams;
}

/** Each message gets its old position, which checkpoints and the scheduler's snapshot refer to. */
export async function restoreStreams({ url, token }: TestNats, streams: Sample["streams"]): Promise<void> {
  const connection = await connect({ servers: url, ...loginWith(token) });
  const manager = await connection.jetstreamManager();
  const jetstream = connection.jetstream();
  for (const { config, messages } of streams) {
    await manager.streams.add(config);
    let last = 0;
    for (const [position, subject, base64] of messages) {
      while (++last < position) {
        await jetstream.publish(subject);
        await manager.streams.deleteMessage(config.name!, last, false);
      }
      await jetstream.publish(subject, Buffer.from(base64, "base64"), { expect: { lastSequence: position - 1 } });
    }
  }
  await connection.close();
}

export async function dumpDatabase(database: Database): Promise<Sample["database"]> {
  const names = await database.query<{ tablename: string }>(
    "select tablename from pg_tables where schemaname = current_schema() and tablename <> 'runnel_migrations'",
  );
  const tables: Record<string, string> = {};
  for (const { tablename } of names) {
    const [{ rows }] = await database.query<{ rows: string }>(
      `select coalesce(json_agg(t order by t::text), '[]')::text as rows from ${tablename} t`,
    );
    tables[tablename] = rows;
  }
  return { migrations: [...MIGRATIONS], tables };
}

export async function restoreDatabase(database: Database, { migrations, tables }: Sample["database"]): Promise<void> {
  await migrate(database, migrations);
  for (const [table, rows] of Object.entries(tables)) {
    const insert = `insert into ${table} select * from json_populate_recordset(null::${table}, $1::text::json)`;
    await database.query(insert, [rows]);
  }
}

export function dumpFiles(folder: string): Sample["files"] {
  const paths = readdirSync(folder, { recursive: true, encoding: "utf8" });
  const files = paths.filter((path) => statSync(join(folder, path)).isFile());
  return Object.fromEntries(files.map((path) => [path, readFileSync(join(folder, path), "base64")]));
}

export function restoreFiles(folder: string, files: Sample["files"] = {}): void {
  for (const [path, base64] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), base64, "base64");
  }
}
