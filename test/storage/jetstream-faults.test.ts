import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { describe, expect, test } from "vitest";
import { StorageFull, Unavailable } from "../../core/errors.js";
import {
  appendAll,
  bytes,
  follow,
  newRun,
  ownServer,
  readAll,
  text,
  times,
  until,
  watch,
  type Defer,
} from "./fixtures.js";
import { loseOnce, recordInto, startProxy } from "./proxy.js";

const PUBLISH = /^HPUB runnel\.records\./;
const ACKNOWLEDGEMENT = /\{"stream":"RUNNEL_RECORDS_0", ?"seq":/;

async function proxied(defer: Defer) {
  const server = await ownServer(defer);
  const proxy = await startProxy(defer, server.port);
  const batches = server.version.localeCompare("2.12", "en", { numeric: true }) >= 0;
  return { server, proxy, batches, storage: await server.open({ url: proxy.url }) };
}

// Most of these wait for a time-out, so they run side by side.
describe.concurrent("faults", () => {
  test("an outage fails calls with Unavailable, and the storage outlives it", async ({ onTestFinished }) => {
    const server = await ownServer(onTestFinished);
    const storage = await server.open();
    const run = newRun();
    const { events } = watch(storage, run.runId);
    await server.kill();
    const tail = follow(storage, []);
    const calls = [
      ...times(30, () => storage.append(newRun(), 0, bytes("a"))),
      storage.read(run.runId, 0),
      storage.get("k"),
    ];
    await Promise.all(calls.map((call) => expect(call).rejects.toThrow(Unavailable)));
    await server.start();
    expect(await storage.append(run, 0, bytes("after"))).toBe(1);
    await until(() => tail.seen.length === 1 && events.includes("after"));
    expect(events).toEqual(["gap", "after"]);
  });

  test("a server killed under load loses and repeats nothing", async ({ onTestFinished }) => {
    const server = await ownServer(onTestFinished);
    const storage = await server.open();
    const tails = [follow(storage, []), follow(await server.open(), [])];
    let loading = true;
    const runs = times(100, async () => {
      const run = newRun();
      const positions: (number | undefined)[] = [];
      while (loading) positions.push(await storage.append(run, positions.at(-1) ?? 0, bytes(`${positions.length}`)));
      return { run, positions };
    });
    for (let kills = 0; kills <= 3; kills++) {
      const before = tails[0].seen.length;
      await until(() => tails[0].seen.length > before + 400);
      if (kills === 3) break;
      await server.kill();
      await server.start();
    }
    loading = false;
    let total = 0;
    for (const { run, positions } of await Promise.all(runs)) {
      const commits = await readAll(storage, run.runId);
      expect(commits.map(({ position, data }) => [position, text(data)])).toEqual(positions.map((p, i) => [p, `${i}`]));
      total += positions.length;
    }
    for (const tail of tails) {
      await until(() => tail.seen.length >= total);
      expect(tail.positions()).toEqual(times(total, (i) => i + 1));
    }
  });

  test.for([
    { lost: "publish", count: 1, cut: false },
    { lost: "publish", count: 30, cut: false },
    { lost: "publish", count: 30, cut: true },
    { lost: "acknowledgement", count: 1, cut: false },
    { lost: "acknowledgement", count: 30, cut: false },
    { lost: "acknowledgement", count: 30, cut: true },
  ])(
    "a lost $lost among $count (link cut: $cut) stores each once",
    async ({ lost, count, cut }, { onTestFinished }) => {
      const { proxy, storage } = await proxied(onTestFinished);
      const rule = loseOnce(lost === "publish" ? PUBLISH : ACKNOWLEDGEMENT, cut ? proxy.cut : undefined);
      proxy[lost === "publish" ? "toServer" : "toClient"] = rule;
      await Promise.all(
        times(count, async () => {
          const run = newRun();
          const positions = await appendAll(storage, run, [bytes(run.runId)]);
          expect((await readAll(storage, run.runId)).map(({ position }) => position)).toEqual(positions);
        }),
      );
      expect(rule.lost).not.toBe("");
      expect(await storage.heads()).toEqual([count]);
    },
  );

  test("a lost publish is a conflict if another writer got in", async ({ onTestFinished }) => {
    const { server, proxy, storage } = await proxied(onTestFinished);
    const rule = (proxy.toServer = loseOnce(PUBLISH));
    const other = await server.open();
    const run = newRun();
    const mine = storage.append(run, 0, bytes("mine"));
    await until(() => rule.lost !== "");
    expect(await other.append(run, 0, bytes("theirs"))).toBe(1);
    expect(await mine).toBeUndefined();
  });

  test.for(["b", "c"])("a tail fetches delivery %s of three again if it is lost", async (lost, { onTestFinished }) => {
    const { proxy, storage } = await proxied(onTestFinished);
    const rule = (proxy.toClient = loseOnce(new RegExp(`\\$JS\\.ACK[^]*\n${lost}\r\n$`)));
    const tail = follow(storage, []);
    await appendAll(storage, newRun(), ["a", "b", "c"].map(bytes));
    await until(() => tail.seen.length >= 3);
    expect(rule.lost).not.toBe("");
    expect(tail.seen.map(({ data }) => text(data))).toEqual(["a", "b", "c"]);
  });

  test("a tail whose pull is lost starts again", async ({ onTestFinished }) => {
    const { proxy, storage } = await proxied(onTestFinished);
    const rule = (proxy.toServer = loseOnce(/CONSUMER\.MSG\.NEXT/));
    const tail = follow(storage, []);
    await storage.append(newRun(), 0, bytes("a"));
    await until(() => tail.seen.length === 1);
    expect(rule.lost).not.toBe("");
  });

  test("a read has no hole where a reply was lost", async ({ onTestFinished, skip }) => {
    const { proxy, storage, batches } = await proxied(onTestFinished);
    skip(!batches);
    const run = newRun();
    await appendAll(storage, run, ["a", "b", "c"].map(bytes));
    const rule = (proxy.toClient = loseOnce(/Nats-Sequence: 2\r/));
    expect((await readAll(storage, run.runId)).map(({ data }) => text(data))).toEqual(["a", "b", "c"]);
    expect(rule.lost).not.toBe("");
  });

  test("a batch is shown to nobody until its sync is confirmed", async ({ onTestFinished, skip }) => {
    const { server, proxy, storage, batches } = await proxied(onTestFinished);
    skip(!batches);
    const runs = times(20, () => newRun());
    const { events } = watch(storage, runs[0].runId);
    const tail = follow(storage, []);
    const heldBack: string[] = [];
    proxy.toServer = (frame) => (frame.includes("DIRECT.GET") ? (heldBack.push(frame), "") : frame);
    const writer = await server.open();
    await storage.heads();
    await Promise.all(runs.map((run) => writer.append(run, 0, bytes("a"))));
    await until(() => heldBack.length >= 2);
    expect([tail.seen, events]).toEqual([[], []]);
    proxy.toServer = (frame) => frame;
    proxy.cut();
    await until(() => tail.seen.length === 20 && events.includes("gap"));
  });

  test("a full store says so, keeps what it acknowledged and works again with room", async ({ onTestFinished }) => {
    const server = await ownServer(onTestFinished, 1_000_000);
    const storage = await server.open();
    const logs = await Promise.all(
      times(30, async () => {
        const run = newRun();
        const positions: (number | undefined)[] = [];
        const fill = async () => {
          for (;;)
            positions.push(await storage.append(run, positions.at(-1) ?? 0, Buffer.alloc(5000, positions.length)));
        };
        await expect(fill()).rejects.toMatchObject({
          name: "StorageFull",
          message: expect.stringMatching(/max_file_store/),
        });
        return { run, positions };
      }),
    );
    await expect(storage.put("k", Buffer.alloc(5000))).rejects.toThrow(StorageFull);
    const expectKept = async () => {
      for (const { run, positions } of logs) {
        const stored = (await readAll(storage, run.runId)).map(({ position }) => position);
        expect(stored.slice(0, positions.length)).toEqual(positions);
      }
    };
    await expectKept();
    await server.kill();
    await server.start();
    await expectKept();
    expect(await storage.append(newRun(), 0, bytes("a"))).toBeGreaterThan(150);
  });

  test("an unanswered write is a full disk if the health check says so", async ({ onTestFinished }) => {
    const { server, proxy } = await proxied(onTestFinished);
    // What 2.15.1 does on a full disk.
    const error = "JetStream stream '$G > RUNNEL_RECORDS_0' write error: write msgs/1.blk: no space left on device";
    const monitor = createServer((_, response) => response.writeHead(503).end(JSON.stringify({ error })));
    await once(monitor.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void monitor.close());
    const monitorUrls = [`http://127.0.0.1:${(monitor.address() as AddressInfo).port}`];
    const storage = await server.open({ url: proxy.url, monitorUrls, acceptUnsynced: true });
    proxy.toServer = (frame) => (PUBLISH.test(frame) ? "" : frame);
    await expect(storage.append(newRun(), 0, bytes("a"))).rejects.toThrow(StorageFull);
  });

  test("a listener that throws stops nothing", async ({ onTestFinished }) => {
    const { storage } = await proxied(onTestFinished);
    const run = newRun();
    const fail = () => expect.unreachable();
    storage.live(run.runId, { onCommit: fail, onGap: fail });
    storage.onDeltas(run.runId, fail);
    const { events } = watch(storage, run.runId);
    storage.sendDeltas(run.runId, bytes("delta"));
    await appendAll(storage, run, ["a", "b"].map(bytes));
    await until(() => events.length === 2);
  });
});

describe.concurrent("what goes over the wire", () => {
  test("a lone Commit goes singly, and busy Runs share batches", async ({ onTestFinished, skip }) => {
    const { proxy, storage, batches } = await proxied(onTestFinished);
    skip(!batches);
    const sent: string[] = [];
    proxy.toServer = recordInto(sent);
    await storage.append(newRun(), 0, bytes("a"));
    expect(sent.join()).not.toMatch(/Nats-Batch|Nats-Msg-Id/);
    await Promise.all(times(256, () => appendAll(storage, newRun(), times(10, String).map(bytes))));
    expect(sent.filter((frame) => /^HPUB \S+ _INBOX/.test(frame)).length).toBeLessThan(2560 / 20);
  });

  test("a conflict inside a batch fails that Commit alone", async ({ onTestFinished }) => {
    const { proxy, storage, batches } = await proxied(onTestFinished);
    const runs = times(30, () => newRun());
    await storage.append(runs[7], 0, bytes("theirs"));
    const repeated = await storage.append(runs[9], 0, bytes("mine"));
    const sent: string[] = [];
    proxy.toServer = recordInto(sent);
    const positions = await Promise.all(runs.map((run) => storage.append(run, 0, bytes("mine"))));
    expect(sent.join().includes("Nats-Batch-Commit")).toBe(batches);
    expect([positions[7], positions[9]]).toEqual([undefined, repeated]);
    for (const [index, run] of runs.entries()) {
      expect((await readAll(storage, run.runId)).map(({ position }) => position)).toEqual([positions[index] ?? 1]);
    }
  });

  test("a read at the head is one request", async ({ onTestFinished }) => {
    const { proxy, storage } = await proxied(onTestFinished);
    const run = newRun();
    const [head] = await appendAll(storage, run, [bytes("a")]);
    const sent: string[] = [];
    proxy.toServer = recordInto(sent);
    expect(await storage.read(run.runId, head)).toEqual({ commits: [], more: false });
    expect(sent.filter((frame) => frame.startsWith("PUB"))).toHaveLength(1);
  });

  test("tails that have caught up share a consumer, which serves live and goes with them", async ({
    onTestFinished,
  }) => {
    const { server, proxy, storage } = await proxied(onTestFinished);
    await appendAll(storage, newRun(), times(5, String).map(bytes));
    const tails = times(3, () => follow(storage, []));
    await until(async () => tails.every(({ seen }) => seen.length === 5) && (await server.consumers()) === 1);
    const sent: string[] = [];
    proxy.toServer = recordInto(sent);
    const run = newRun();
    const { events } = watch(storage, run.runId);
    await storage.append(run, 0, bytes("a"));
    await until(() => events.length === 1);
    expect(sent.filter((frame) => frame.startsWith("SUB"))).toEqual([]);
    await Promise.all(tails.map(({ stop }) => stop()));
    await until(() => sent.join().includes("CONSUMER.DELETE"));
    await until(async () => (await server.consumers()) === 0);
  });

  test("subjects name the slot, the tenant and the Run", async ({ onTestFinished }) => {
    const { proxy, storage } = await proxied(onTestFinished);
    const sent: string[] = [];
    proxy.toServer = recordInto(sent);
    const id = "00000000-0000-4000-8000-0000000000";
    await storage.append({ tenant: "acme", runId: `${id}ff` }, 0, bytes("a"));
    await storage.append({ tenant: "", runId: `${id}41` }, 0, bytes("a"));
    expect(sent.filter((frame) => PUBLISH.test(frame)).map((frame) => frame.split(" ")[1])).toEqual([
      `runnel.records.63.acme.${id}ff`,
      `runnel.records.1.~e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855.${id}41`,
    ]);
  });
});
