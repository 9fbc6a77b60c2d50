import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { Internal, Unavailable } from "../../core/errors.js";
import { migrate } from "../../platform/database/migrate.js";
import { openPglite } from "../../platform/database/pglite.js";
import { openPostgres } from "../../platform/database/postgres.js";
import { createLogger } from "../../platform/logger.js";
import { createTestDatabase } from "./index.js";

const url = await createTestDatabase();

describe.skipIf(!url)("PostgreSQL", () => contract(() => openPostgres(url, createLogger("silent"))));
describe("PGlite", () => contract(openPglite));

function contract(open) {
  let db;
  beforeAll(async () => void (db = await open()));
  beforeEach(() => db.query("DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE TABLE t (n int PRIMARY KEY)"));
  afterAll(() => db.close());
  const numbers = async () => (await db.query("SELECT n FROM t ORDER BY n")).map(({ n }) => n);

  test("values come back as they went in", async () => {
    const row = {
      big: Number.MAX_SAFE_INTEGER,
      exact: "12345678901234567890.000000000100",
      texts: ["", "NULL", null, `"a",{b}\\ '😀'`],
      id: randomUUID(),
      time: new Date(1_700_000_000_123),
      bytes: Buffer.from([0, 255]),
      long: "é".repeat(3_000_000),
    };
    const sql = `SELECT $1::int8 big, $2::numeric exact, $3::text[] texts, $4::uuid id, $5::timestamptz "time",
      $6::bytea bytes, $7::text long`;
    expect(await db.query(sql, Object.values(row))).toEqual([row]);
  });

  test("arrays are parameters for unnest", async () => {
    const id = randomUUID();
    const sql = "SELECT * FROM unnest($1::int8[], $2::numeric[], $3::uuid[]) AS r (n, cost, id)";
    expect(
      await db.query(sql, [
        [2 ** 40, 2],
        ["0.10", null],
        [null, id],
      ]),
    ).toEqual([
      { n: 2 ** 40, cost: "0.10", id: null },
      { n: 2, cost: null, id },
    ]);
    expect(await db.query(sql, [[], [], []])).toEqual([]);
  });

  test("a transaction is all or nothing, whatever runs beside it", async () => {
    const insert = (n, tx = db) => tx.query("INSERT INTO t VALUES ($1)", [n]);
    const outcomes = await Promise.allSettled([
      db.transaction((tx) => insert(1, tx).then(() => "done")),
      db.transaction((tx) => insert(2, tx).then(() => Promise.reject(new Error("mine")))),
      insert(3),
      db.transaction((tx) => insert(4, tx).then(() => insert(4, tx))),
      db.transaction((tx) => insert(5, tx).then(() => insert(5, tx).catch(() => "ignored"))),
    ]);
    expect(outcomes).toMatchObject([
      { value: "done" },
      { reason: { message: "mine" } },
      { value: [] },
      { reason: { code: "23505" } },
      { reason: expect.any(Internal) },
    ]);
    expect(await numbers()).toEqual([1, 3]);
  });

  test("a transaction cannot be used after its end", async () => {
    const tx = await db.transaction(async (tx) => tx);
    await expect(tx.query("SELECT 1")).rejects.toThrow(Internal);
  });

  test("a full disk is StorageFull", async () => {
    await expect(db.query("DO $$ BEGIN RAISE disk_full; END $$")).rejects.toMatchObject({ name: "StorageFull" });
  });

  test("migrations apply once, in order, and an older release is refused", async () => {
    const steps = ["INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)", "UPDATE t SET n = n * 10"];
    await Promise.all([1, 2, 3].map(() => migrate(db, steps.slice(0, 1))));
    await expect(migrate(db, [...steps, "not sql"])).rejects.toThrow(/syntax/);
    expect(await numbers()).toEqual([1, 2]);
    await Promise.all([1, 2, 3].map(() => migrate(db, steps)));
    expect(await numbers()).toEqual([10, 20]);
    await expect(migrate(db, steps.slice(0, 1))).rejects.toThrow(/newer release/);
  });

  test("closing finishes the calls under way and refuses later ones", async () => {
    const other = await open();
    const calls = Array.from({ length: 30 }, (_, n) => other.query("SELECT $1::int n", [n]));
    await other.close();
    expect((await Promise.all(calls)).at(-1)).toEqual([{ n: 29 }]);
    await expect(other.query("SELECT 1")).rejects.toThrow(Unavailable);
    await other.close();
  });
}
