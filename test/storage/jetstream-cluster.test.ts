import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { retrying } from "../../platform/retry.js";
import { Network } from "../chaos/network.js";
import { startNatsCluster, streamsOn, type NatsCluster } from "../servers/nats-cluster.js";
import { appendAll, bytes, follow, newRun, openOn, ownServer, readAll, text, times, until } from "./fixtures.js";
import { startProxy } from "./proxy.js";

const refusal = (message: RegExp) => ({ name: "ConfigError", message: expect.stringMatching(message) });
const patiently = <T>(call: () => Promise<T>) => retrying(call, () => true);

const open = (cluster: NatsCluster, options = {}) => openOn(cluster, onTestFinished, options);

test("replicas are refused on a single server, and on one before 2.11", async () => {
  const server = await ownServer(onTestFinished);
  await expect(server.open({ replicas: 3 })).rejects.toMatchObject(refusal(/single server/));
  const proxy = await startProxy(onTestFinished, server.port);
  proxy.toClient = (frame) => frame.replace(/^(INFO .*"version":")[^"]+/, "$12.10.27");
  await expect(server.open({ url: proxy.url, replicas: 3 })).rejects.toMatchObject(refusal(/2\.10\.27.*2\.11/));
});

test("a cluster is refused if any one node does not sync", async () => {
  const cluster = await startNatsCluster({ unsynced: ["nats-3"] });
  onTestFinished(cluster.stop);
  await expect(open(cluster)).rejects.toMatchObject(
    refusal(new RegExp(`${new URL(cluster.nodes[2].monitorUrl).host}\\)`)),
  );
});

describe("on three nodes", { timeout: 180_000 }, () => {
  const network = new Network();
  let cluster: NatsCluster;
  beforeAll(async () => {
    const via = (from, to, port) => network.link(from, to, port);
    cluster = await startNatsCluster({ via, advertise: await network.deadEnd() });
  });
  afterAll(() => cluster.stop().finally(() => network.close()));

  test("streams are raised to three replicas with what they hold, and never lowered", async () => {
    const [single, run] = [await open(cluster, { replicas: 1 }), newRun()];
    await appendAll(single, run, [bytes("before")]);
    await open(cluster);
    const later = await open(cluster, { replicas: 1 });
    const copies = async () =>
      (await Promise.all(cluster.nodes.map(streamsOn))).map((streams) => streams.map(({ state }) => state.messages));
    await expect.poll(copies).toEqual(times(3, () => [1, 1]));
    expect((await readAll(later, run.runId)).map(({ data }) => text(data))).toEqual(["before"]);
  });

  test("a node that holds Runs and has no monitoring URL is refused", async () => {
    const monitorUrls = cluster.nodes.slice(0, 2).map(({ monitorUrl }) => monitorUrl);
    await expect(open(cluster, { monitorUrls })).rejects.toMatchObject(refusal(/nats-3 hold Runs/));
  });

  test("of writers that race one wins, and every tail gives the same Commits, each readable at once", async () => {
    const writers = await Promise.all(cluster.nodes.map(({ port }) => open(cluster, { url: `127.0.0.1:${port}` })));
    const heads = await writers[0].heads();
    const readable = async (storage, commits) => {
      const { runId, position } = commits.at(-1);
      expect((await storage.read(runId, position - 1)).commits[0].position).toBe(position);
    };
    const tails = writers.map((storage) => follow(storage, heads, (commits) => readable(storage, commits)));
    const races = await Promise.all(
      times(200, () => newRun()).map((run) => Promise.all(writers.map((one, n) => one.append(run, 0, bytes(`${n}`))))),
    );
    const won = races.flat().filter((position) => position !== undefined);
    expect(races.every((race) => race.filter(Boolean).length === 1)).toBe(true);
    for (const tail of tails) {
      await Promise.race([tail.ended, until(() => tail.seen.length >= 200)]);
      expect(tail.positions()).toEqual(won.sort((a, b) => a - b));
      await tail.stop();
    }
  });

  test("a tail whose consumer is idle while the stream goes on gets another", async () => {
    const proxy = await startProxy(onTestFinished, cluster.nodes[0].port);
    let blinded = false;
    // It is then as one on a replica that has fallen behind: it beats, and has nothing to give.
    proxy.toServer = (frame) => {
      const [, head, body] = /^(PUB \S+CONSUMER\.CREATE\S+ \S+) \d+\r\n(.*)\r\n$/.exec(frame) ?? [];
      if (blinded || !body) return frame;
      blinded = true;
      const changed = body.replace('"config":{', '$&"filter_subjects":["runnel.records.0.nobody.none"],');
      return `${head} ${changed.length}\r\n${changed}\r\n`;
    };
    const storage = await open(cluster, { url: proxy.url });
    const tail = follow(storage, await storage.heads());
    const positions = await appendAll(await open(cluster), newRun(), [bytes("one")]);
    await expect.poll(() => tail.positions()).toEqual(positions);
    expect(blinded).toBe(true);
    await tail.stop();
  });

  test("a leader that has been cut off gives no stale read, during the cut or as it mends", async () => {
    const { leader } = (await streamsOn(cluster.nodes[0])).find(({ name }) => name === "RUNNEL_RECORDS_0").cluster;
    const urlOf = (isLeader: boolean) =>
      cluster.nodes.flatMap(({ name, port }) => ((name === leader) === isLeader ? `127.0.0.1:${port}` : [])).join();
    const [stranded, storage] = [await open(cluster, { url: urlOf(true) }), await open(cluster, { url: urlOf(false) })];
    const tail = follow(storage, await storage.heads());
    const run = newRun();
    const [first] = await appendAll(storage, run, [bytes("one")]);

    const mend = network.cut((from) => from === leader);
    const second = await patiently(() => storage.append(run, first, bytes("two")));
    await patiently(() => storage.put("alias", bytes("new")));
    expect(stranded.isReachable).toBe(false);
    const look = async (from) => [
      (await patiently(() => readAll(from, run.runId))).length,
      text(await patiently(() => from.get("alias"))),
    ];
    const fromStranded = look(stranded);
    expect(await look(storage)).toEqual([2, "new"]);

    let healed = false;
    const readers = times(16, async () => {
      while (!healed) expect(await look(storage)).toEqual([2, "new"]);
    });
    mend(true);
    expect(await fromStranded.finally(() => (healed = true))).toEqual([2, "new"]);
    await Promise.all(readers);
    await expect.poll(() => tail.positions()).toEqual([first, second]);
    await tail.stop();
  });
});
