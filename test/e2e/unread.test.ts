import { expect, onTestFinished, test } from "vitest";
import { FORMAT } from "../../core/commit.js";
import { openPostgres } from "../../platform/database/postgres.js";
import { calls, deploy, TENANT, WIRINGS } from "../harness/index.js";
import { silent } from "../storage/fixtures.js";

test.runIf(WIRINGS.includes("five processes"))("Runs that an older release left unread are counted once", async () => {
  const runnel = await deploy("one process");
  const database = openPostgres(runnel.databaseUrl!, silent);
  onTestFinished(() => database.close());
  const run = await runnel.agent([calls("destructive"), { text: "Done." }], { tools: ["destructive"] }).dispatch();
  const { waits } = await run.reaches("waiting");
  await runnel.client.list();

  // As an older replica leaves it on meeting the Run's next Commit.
  const { position } = (await runnel.storage.read(run.id, 0)).commits.at(-1)!;
  await database.query("insert into runnel_unread values ($1, $2, $3, $4)", [run.id, TENANT, position + 1, FORMAT]);
  await runnel.client.resume(run.id, { waitId: waits[0].id, approved: true });
  const { totals } = await run.settled();
  await runnel.client.list({ scope: { tenant: "globex" } });
  expect(await database.query("select lifecycle from runnel_runs")).toEqual([{ lifecycle: "waiting" }]);

  const lists = await Promise.all([runnel.client.list(), runnel.client.list()]);
  for (const { runs } of lists) expect(runs).toMatchObject([{ terminalState: "completed", usage: totals.usage }]);
  expect(await database.query("select * from runnel_unread")).toEqual([]);
});
