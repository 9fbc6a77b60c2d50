import { expect, test } from "vitest";
import { memoryStorage } from "../../platform/storage/memory.js";
import { appendAll, bytes, newRun, ownServer, readAll, text } from "./fixtures.js";

test.for(["memory", "JetStream"])("%s purges one Run's start, for tails too", async (name, { onTestFinished }) => {
  const cleanUps: (() => unknown)[] = [];
  onTestFinished(async () => {
    for (const cleanUp of cleanUps) await cleanUp();
  });
  const storage = name === "memory" ? memoryStorage() : await (await ownServer((it) => cleanUps.unshift(it))).open();
  const [run, other, strangers] = [newRun("Müller & Co"), newRun("Müller & Co"), newRun("acme")];
  const texts = async (runId: string) => (await readAll(storage, runId, 0)).map(({ data }) => text(data));
  const [first, second] = await appendAll(storage, run, ["a", "b"].map(bytes));
  await appendAll(storage, other, [bytes("other")]);
  const last = (await storage.append(run, second, bytes("c")))!;
  await appendAll(storage, strangers, [bytes("stranger's")]);
  expect((await storage.runs(run.tenant)).sort()).toEqual([run.runId, other.runId].sort());

  await storage.purge(run, first);
  await storage.purge({ ...run, tenant: "acme" }, last);
  expect(await texts(run.runId)).toEqual(["a", "b", "c"]);
  await storage.purge(run, last);
  expect(await texts(run.runId)).toEqual(["c"]);
  expect(await storage.append(run, second, bytes("late"))).toBeUndefined();

  const [tailed, stop] = [[] as unknown[], new AbortController()];
  await storage.tail(
    [0],
    (commits) => {
      if (tailed.push(...commits.map(({ data }) => text(data))) >= 3) stop.abort();
    },
    stop.signal,
  );
  expect(tailed).toEqual(["other", "c", "stranger's"]);

  await storage.purge(run, last + 1);
  expect(await storage.runs(run.tenant)).toEqual([other.runId]);
  expect(await storage.append(run, last, bytes("late"))).toBeUndefined();
  expect(await storage.append(run, 0, bytes("anew"))).toBe(last + 2);
});
