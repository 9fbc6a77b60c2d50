// The thread that runs PGlite. Messages are bytes of PostgreSQL's wire protocol; null means "open" going out and
// "close" coming in.
import assert from "node:assert";
import { on } from "node:events";
import { parentPort as port, workerData } from "node:worker_threads";
import { PGlite } from "@electric-sql/pglite";

assert(port);
const pglite = await PGlite.create({
  dataDir: workerData as string | undefined,
  // The default keeps up to 1 GB of write-ahead log, all of which a restart after a kill may have to replay.
  startParams: [...PGlite.defaultStartParams, "-c", "max_wal_size=128MB"],
});
port.postMessage(null);

function onRawData(view: Uint8Array): void {
  // The view is of PGlite's whole memory, all of which would be cloned.
  const bytes = view.slice();
  port?.postMessage(bytes, [bytes.buffer]);
}

for await (const [bytes] of on(port, "message") as AsyncIterable<[Uint8Array | null]>) {
  if (!bytes) break;
  await pglite.execProtocolRawStream(bytes, { onRawData });
}
await pglite.close();
process.exit(0);
