import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import pg from "pg";
import type { Deployment } from "../harness/index.js";
import { dumpStreams } from "../stored/sample.js";

export async function sql(url: string, text: string): Promise<any[]> {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(text).finally(() => client.end())).rows;
}

/** Every row of the read models but the checkpoint, as text. */
export async function rowsIn(url: string): Promise<string[]> {
  const tables = await sql(
    url,
    "select tablename from pg_tables where tablename ~ '^runnel_(?!checkpoint|migrations)'",
  );
  const selects = tables.map(({ tablename }) => `select '${tablename} ' || t::text as row from ${tablename} t`);
  return (await sql(url, selects.join(" union all "))).map(({ row }) => row).sort();
}

export async function filesUnder(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  return entries.filter((entry) => entry.isFile()).map(({ parentPath, name }) => join(parentPath, name));
}

/** The kinds of place that hold the marker, of all messages in JetStream, all rows and all files of blobs. */
export async function placesWith(marker: string, runnel: Deployment, blobFolder: string): Promise<string[]> {
  const places = new Set<string>();
  for (const { messages } of await dumpStreams(runnel.nats)) {
    for (const [, subject, base64] of messages) {
      const data = Buffer.from(base64, "base64");
      const [, stream, kind] = subject.split(".");
      const plain = kind === "snapshot" ? gunzipSync(data.subarray(4)) : data;
      if (plain.includes(marker) || subject.includes(marker)) places.add(stream === "keys" ? kind : stream);
    }
  }
  if (runnel.databaseUrl && (await rowsIn(runnel.databaseUrl)).some((row) => row.includes(marker))) places.add("rows");
  for (const file of await filesUnder(blobFolder)) if ((await readFile(file)).includes(marker)) places.add("blob");
  return [...places].sort();
}
