import { once } from "node:events";
import { connect, createServer } from "node:net";
import pg from "pg";
import { afterAll, describe, expect, test } from "vitest";
import { InvalidArgument, Unavailable } from "../../sdk/index.js";
import { calls, sharedDeployment, until, WIRINGS } from "../harness/index.js";
import { SERVER_VARIABLE } from "../servers/test-database.js";

const DONE = { text: "Done." };
const idsOf = ({ runs }) => runs.map(({ runId }) => runId);

/** Stands before PostgreSQL, and can make it look down. */
function databaseLink() {
  const sockets = new Set();
  let target;
  let up = true;
  const server = createServer((near) => {
    if (!up) return near.destroy();
    const far = connect(Number(target.port), target.hostname);
    for (const socket of [near, far]) sockets.add(socket.on("error", () => {}));
    near.pipe(far).pipe(near);
  });
  const down = () => ((up = false), sockets.forEach((socket) => socket.destroy()));
  afterAll(() => void (down(), server.close()));
  return {
    down,
    up: () => (up = true),
    async env({ DATABASE_URL }) {
      if (!DATABASE_URL) return {};
      target = new URL(DATABASE_URL);
      await once(server.listen(0, "127.0.0.1"), "listening");
      return { DATABASE_URL: DATABASE_URL.replace(target.host, `127.0.0.1:${server.address().port}`) };
    },
  };
}

describe.each(WIRINGS)("%s", (wiring) => {
  const link = databaseLink();
  const runnel = sharedDeployment(wiring, { env: link.env });

  test("each filter picks exactly its Runs, newest first", async () => {
    const tenant = "filters";
    const start = async (agent, lifecycle, { continues, ...scope } = {}) => {
      const run = await agent.dispatch({ continues, scope: { tenant, ...scope } });
      const { admitTime } = await run.reaches(lifecycle);
      await until(() => Date.now() > Date.parse(admitTime));
      return Object.assign(run, { admitTime });
    };
    const plain = runnel.agent(DONE, { name: "it's 100% \\ ?" });
    const a = await start(plain, "settled", { principal: "ann", labels: { plan: "pro", "a,b": '{"x"} ?' } });
    const b = await start(plain, "settled", { principal: "ann", labels: { plan: "free" }, continues: a.id });
    const c = await start(runnel.agent({ error: { status: 400 } }), "settled");
    const d = await start(runnel.agent(calls("destructive"), { tools: ["destructive"] }), "waiting");
    const e = await start(runnel.agent(calls(["sleep", { seconds: 600 }]), { tools: ["sleep"] }), "waiting");
    const f = await start(runnel.agent({ stall: true }), "running");

    for (const [filter, runs] of [
      [{}, [f, e, d, c, b, a]],
      [{ lifecycle: "running" }, [f]],
      [{ lifecycle: "waiting" }, [e, d]],
      [{ lifecycle: "queued" }, []],
      [{ terminalState: "failed" }, [c]],
      [{ specName: plain.spec.name }, [b, a]],
      [{ specName: "%" }, []],
      [{ versionHash: await plain.publish() }, [b, a]],
      [{ threadId: a.id }, [b, a]],
      [{ principal: "ann", labels: { plan: "free" } }, [b]],
      [{ labels: { "a,b": '{"x"} ?', plan: "pro" } }, [a]],
      [{ labels: { "a,b": "pro" } }, []],
      [{ since: b.admitTime, until: new Date(d.admitTime) }, [c, b]],
      [{ wait: true }, [e, d]],
      [{ wait: "approval" }, [d]],
    ]) {
      const page = await runnel.client.list(filter, { scope: { tenant } });
      expect(idsOf(page), JSON.stringify(filter)).toEqual(runs.map(({ id }) => id));
    }
    const [inbox] = (await runnel.client.list({ wait: "approval" }, { scope: { tenant } })).runs;
    expect(inbox.waits).toEqual((await d.status()).waits);
  });

  test("pages hold every Run once, also while more are admitted", async () => {
    const agent = runnel.agent(DONE);
    await agent.publish();
    const runs = await Promise.all(Array.from({ length: 60 }, () => agent.dispatch()));
    await until(
      (
        (start) => () =>
          Date.now() > start
      )(Date.now()),
    );
    const pages = [];
    let pageToken = null;
    do {
      const page = await runnel.client.list({ specName: agent.spec.name, pageSize: 20, pageToken });
      pages.push(idsOf(page));
      pageToken = page.nextPageToken;
      await agent.dispatch();
    } while (pageToken);
    expect(pages.map(({ length }) => length)).toEqual([20, 20, 20]);
    expect(pages.flat().sort()).toEqual(runs.map(({ id }) => id).sort());
  });

  test("a list shows every write that was acknowledged before it", async () => {
    const agent = runnel.agent(DONE);
    const reader = async () => {
      for (let n = 0; n < 10; n++) {
        const run = await agent.dispatch();
        expect(idsOf(await runnel.client.list({ threadId: run.id }))).toEqual([run.id]);
        await run.settled();
        expect((await runnel.client.list({ threadId: run.id })).runs).toMatchObject([{ terminalState: "completed" }]);
      }
    };
    await Promise.all([reader(), reader(), reader()]);
  });

  test.each([{ pageSize: 1001 }, { pageToken: "x" }, { threadId: "x" }, { specName: "\0" }, { lifecycle: "x" }])(
    "%j is refused, by name",
    async (filter) => {
      const listed = runnel.client.list(filter);
      await expect(listed).rejects.toThrow(InvalidArgument);
      await expect(listed).rejects.toThrow(Object.keys(filter)[0]);
    },
  );

  describe.runIf(process.env[SERVER_VARIABLE])("PostgreSQL", () => {
    test("while it is down Runs go on and can be read, `list` says so, and then it catches up", async () => {
      const agent = runnel.agent([calls("write"), DONE], { tools: ["write"] });
      const earlier = await agent.run();
      link.down();
      const { runId, totals } = await agent.run();
      expect(await runnel.client.answer(runId)).toMatchObject(DONE);
      expect((await runnel.client.thread(runId)).messages).toHaveLength(4);
      await expect(runnel.connect({ retrySeconds: 0 }).list()).rejects.toThrow(Unavailable);
      link.up();
      expect((await runnel.client.list({ specName: agent.spec.name })).runs).toMatchObject([
        { runId, usage: totals.usage },
        { runId: earlier.runId, usage: totals.usage },
      ]);
    });

    test.each([
      "drop schema public cascade; create schema public",
      "drop table runnel_runs, runnel_erased, runnel_unread, runnel_checkpoint, runnel_migrations",
    ])("the read models are rebuilt after %s", async (sql) => {
      await runnel.agent(DONE).run();
      const before = await runnel.client.list({ lifecycle: "settled", pageSize: 1000 });
      const database = new pg.Client(runnel.databaseUrl);
      await database.connect();
      await database.query(sql).finally(() => database.end());
      expect(await runnel.client.list({ lifecycle: "settled", pageSize: 1000 })).toEqual(before);
    });
  });
});
