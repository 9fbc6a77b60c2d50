import { once } from "node:events";
import { rename, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { sha256 } from "../../core/ids.js";
import { Blobs } from "../../platform/blobs/blobs.js";
import { memoryStorage } from "../../platform/storage/memory.js";
import { clusterStore, fileBlobs, memoryStore, s3Blobs, session, type Client } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { blobStoresIn } from "../../wiring/keeping.js";
import { settingsFrom } from "../../wiring/settings.js";
import { endOf } from "../control/observe.js";
import { filesUnder } from "../erasure/scan.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { newRun } from "../storage/fixtures.js";

vi.stubEnv("RUNNEL_LOG_LEVEL", "silent");
const folder = await scratchFolder();
afterAll(folder.remove);
const at = (name: string) => join(folder.path, name);

const TEXT = "word ".repeat(60_000);
const BLOB = { hash: sha256(TEXT), data: Buffer.from(TEXT) };
const model = new FakeModel(() => ({ text: TEXT }));
const write = async (client: Client) => (await client.ask({ name: "writer", model: "fake" }, "Write.")).runId;
const reads = async (client: Client, runId: string) => (await client.answer(runId)).text === TEXT;

test("every blob stays readable while the store changes, and a store that holds some cannot be left out", async () => {
  const store = memoryStore();
  const [a, b] = [fileBlobs(at("a")), fileBlobs(at("b"))];
  const runIds: string[] = [];
  for (const blob of [undefined, a, [b, a], ["jetstream" as const, a, b]]) {
    await using client = await session(model, { store, blob });
    runIds.push(await write(client));
    for (const runId of runIds) expect(await reads(client, runId)).toBe(true);
  }
  expect([(await filesUnder(at("a"))).length, (await filesUnder(at("b"))).length]).toEqual([2, 2]);
  await expect(session(model, { store, blob: b })).rejects.toMatchObject({
    name: "ConfigError",
    message: expect.stringContaining(at("a")),
  });

  await rename(at("a"), at("moved"));
  await expect(session(model, { store, blob: [a, b] })).rejects.toMatchObject({ name: "ConfigError" });
  {
    await using client = await session(model, { store, blob: [b, fileBlobs(at("moved"))] });
    expect(await reads(client, runIds[1])).toBe(true);
    await client.erase({ runId: runIds[1] });
  }
  expect(await filesUnder(at("moved"))).toEqual([at("moved/runnel-store-id")]);
  await using client = await session(model, { store, blob: b });
  expect(await reads(client, runIds[2])).toBe(true);
});

test("a replica with another setting finds a blob unavailable, and only one that is lost is corrupt", async () => {
  const [storage, run] = [memoryStorage(), newRun()];
  const [right, none, other] = await Promise.all(
    [[fileBlobs(at("right"))], [], [fileBlobs(at("other"))]].map((stores) => new Blobs(storage, stores).check()),
  );
  await right.put(run, BLOB);
  for (const wrong of [none, other]) {
    expect(await endOf(wrong.get(run, BLOB.hash))).toBe("Unavailable");
    expect(await endOf(wrong.remove(run.tenant, run.runId))).toBe("Unavailable");
  }

  await rename(at("right"), at("unmounted"));
  expect(await endOf(right.get(run, BLOB.hash))).toBe("Unavailable");
  const meanwhile = newRun();
  await right.put(meanwhile, BLOB);
  await rename(at("unmounted"), at("right"));
  for (const each of [run, meanwhile]) expect(sha256(await right.get(each, BLOB.hash))).toBe(BLOB.hash);

  const file = (await filesUnder(at("right"))).find((path) => path.endsWith(BLOB.hash))!;
  await writeFile(file, "rotten");
  await expect(right.get(run, BLOB.hash)).rejects.toThrow(/is damaged/);
  await rm(file);
  await expect(right.get(run, BLOB.hash)).rejects.toMatchObject({ name: "CorruptLog" });
});

test.each(["answers 503", "drops connections", "answers 404 from a proxy"])(
  "while S3 %s, Runs go on, and a Run that needs an old blob waits for it",
  async (outage) => {
    const objects = new Map<string, Buffer>();
    let [down, refused] = [false, 0];
    const server = createServer(async (request, response) => {
      const [key, body] = [request.url!, Buffer.concat(await request.toArray())];
      if (down && ++refused)
        return outage.startsWith("drops") ? response.destroy() : response.writeHead(Number(/\d+/.exec(outage))).end();
      if (request.method === "PUT") return (objects.set(key, body), response.end());
      response.writeHead(objects.has(key) ? 200 : 404).end(objects.get(key) ?? "<Code>NoSuchKey</Code>");
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => (server.close(), server.closeAllConnections()));
    const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    const blob = s3Blobs({ endpoint, bucket: "runnel", accessKeyId: "id", secretAccessKey: "secret" });
    await using client = await session(model, { blob });
    const before = await write(client);

    down = true;
    expect(await reads(client, await write(client))).toBe(true);
    refused = 0;
    const next = client.ask({ name: "writer", model: "fake" }, "More.", { continues: before });
    await expect.poll(() => refused).toBeGreaterThan(1);
    down = false;
    expect((await next).text).toBe(TEXT);
    expect(await reads(client, before)).toBe(true);
  },
);

test("a setting that cannot work is refused with its cause", async () => {
  await writeFile(at("file"), "");
  const refused = (options: object, cause: RegExp) =>
    expect(session(model, options)).rejects.toMatchObject({
      name: "ConfigError",
      message: expect.stringMatching(cause),
    });
  await refused({ blob: fileBlobs(at("file/below")) }, /Cannot keep blobs in/);
  await refused({ blob: "./blobs" }, /must be a BlobStore/);
  await refused({ retentionDays: 0 }, /retentionDays/);
  await refused({ blob: fileBlobs(at("c")), store: clusterStore({ address: "", key: "" }) }, /deployment's settings/);
  const store = memoryStore();
  await using _ = await session(model, { store });
  await refused({ store, blob: fileBlobs(at("c")) }, /sessions that have this store open/);
  expect(() => blobStoresIn(settingsFrom({ RUNNEL_BLOB_STORES: "blobs" }))).toThrow(/an absolute path/);
  expect(() => blobStoresIn(settingsFrom({ RUNNEL_BLOB_STORES: "s3://bucket" }))).toThrow(/RUNNEL_S3_ACCESS_KEY_ID/);
});
