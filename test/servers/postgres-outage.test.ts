import { once } from "node:events";
import { connect, createServer } from "node:net";
import { inspect } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { ConfigError, Unavailable } from "../../core/errors.js";
import { openPostgres } from "../../platform/database/postgres.js";
import { createLogger } from "../../platform/logger.js";
import { createTestDatabase } from "./index.js";

const url = await createTestDatabase();
const logger = createLogger("silent");

/** A database behind a link that can be cut or silenced. */
async function openBehindLink(query = "") {
  const target = new URL(url);
  const sockets = [];
  const link = {
    state: "up",
    cut: () => ((link.state = "cut"), sockets.forEach((socket) => socket.destroy())),
    silence: () => ((link.state = "silent"), sockets.forEach((socket) => socket.unpipe())),
  };
  const server = createServer({ allowHalfOpen: true }, (near) => {
    sockets.push(near.on("error", () => {}));
    if (link.state === "cut") near.destroy();
    if (link.state !== "up") return;
    const far = connect(Number(target.port), target.hostname).on("error", () => {});
    sockets.push(far);
    near.pipe(far).pipe(near);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const db = openPostgres(url.replace(target.host, `127.0.0.1:${server.address().port}`) + query, logger);
  onTestFinished(() => (link.cut(), server.close(), db.close()));
  return { db, link };
}

test.each(["", "host=db password=hunter2", "postgres://me:hunter2#@db:port/x"])("the URL %j is refused", (text) => {
  expect(() => openPostgres(text, logger)).toThrow(ConfigError);
  expect(() => openPostgres(text, logger)).not.toThrow(/hunter2/);
});

describe.skipIf(!url)("with a server", () => {
  test("an outage is Unavailable, shows no password and passes", async () => {
    const { db, link } = await openBehindLink();
    await Promise.all([db.query("SELECT 1"), db.query("SELECT 1")]);
    const during = db.transaction((tx) => (link.cut(), tx.query("SELECT 1")));
    for (const error of [await during.catch((e) => e), await db.query("SELECT 1").catch((e) => e)]) {
      expect(error).toBeInstanceOf(Unavailable);
      expect(inspect(error, { depth: null, showHidden: true })).not.toContain(new URL(url).password);
    }
    link.state = "up";
    expect(await db.query("SELECT 1 n")).toEqual([{ n: 1 }]);
  });

  test("a connection that the server ends is replaced", async () => {
    const { db } = await openBehindLink();
    await expect(db.query("SELECT pg_terminate_backend(pg_backend_pid())")).rejects.toThrow(Unavailable);
    expect(await db.query("SELECT 1 n")).toEqual([{ n: 1 }]);
  });

  test("a silent server times out", async () => {
    const { db, link } = await openBehindLink("?query_timeout=1000");
    await db.query("SELECT 1");
    link.silence();
    await expect(db.query("SELECT 1")).rejects.toThrow(Unavailable);
  });

  test("a silent server holds up neither a connection nor closing", async () => {
    const { db, link } = await openBehindLink();
    await db.query("SELECT 1");
    link.silence();
    const calls = Promise.allSettled([db.query("SELECT 1"), db.query("SELECT 1")]);
    await db.close();
    expect(await calls).toMatchObject([{ reason: expect.any(Unavailable) }, { reason: expect.any(Unavailable) }]);
  });
});
