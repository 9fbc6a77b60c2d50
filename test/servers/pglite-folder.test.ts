import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { openPglite } from "../../platform/database/pglite.js";
import { startScript } from "./processes.js";
import { scratchFolder } from "./scratch-folder.js";

const TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'";
let dataDir;

beforeEach(async () => {
  const { path, remove } = await scratchFolder();
  dataDir = join(path, `it's "my" data`);
  onTestFinished(remove);
});

async function open() {
  const db = await openPglite(dataDir);
  onTestFinished(() => db.close());
  return db;
}

function startWriter() {
  return startScript(
    `import { openPglite } from "./platform/database/pglite.js";
    const db = await openPglite(process.argv[1]);
    await db.query("CREATE TABLE t (n int)");
    for (let n = 1; ; n++) {
      await db.query("INSERT INTO t VALUES ($1)", [n]);
      if (n === 100) console.log("100 written");
    }`,
    dataDir,
  );
}

test("rows outlive a kill and a close, and a folder in use is refused", async () => {
  const writer = startWriter();
  await writer.nextLine();
  writer.child.kill("SIGKILL");
  const count = "SELECT count(*) FROM t WHERE n <= 100";
  const db = await open();
  expect(await db.query(count)).toEqual([{ count: 100 }]);
  await expect(open()).rejects.toThrow(/in use/);
  await db.close();
  expect(await (await open()).query(count)).toEqual([{ count: 100 }]);
});

test("it opens after a kill during its creation", async () => {
  const { child } = startWriter();
  await expect.poll(() => existsSync(join(dataDir, "pgdata", "base")), { interval: 2 }).toBe(true);
  child.kill("SIGKILL");
  expect(await (await open()).query("SELECT 1 n")).toEqual([{ n: 1 }]);
});

test.each([
  ["were open when the machine went down", "state", "1000000000"],
  ["are damaged", "pgdata/global/pg_control", "damaged"],
])("files that %s are discarded", async (_, file, content) => {
  const db = await open();
  await db.query("CREATE TABLE t (n int)");
  await db.close();
  writeFileSync(join(dataDir, file), content);
  expect(await (await open()).query(TABLES)).toEqual([]);
});

test("dead rows and old write-ahead log are cleared away", async () => {
  const db = await open();
  const checkpoint = async () => (await db.query("SELECT redo_lsn FROM pg_control_checkpoint()"))[0].redo_lsn;
  const first = await checkpoint();
  await db.query("CREATE TABLE t AS SELECT repeat('x', 1000) FROM generate_series(1, 70000)");
  await db.query("DELETE FROM t");
  await expect.poll(() => db.query("SELECT pg_relation_size('t') size")).toEqual([{ size: 0 }]);
  await expect.poll(checkpoint).not.toBe(first);
});
