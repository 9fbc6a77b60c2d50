import { randomBytes, randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import type { BlobStore } from "../../platform/blobs/blob-store.js";
import { jetStreamBlobs } from "../../platform/blobs/jetstream-blobs.js";
import { fileBlobs, s3Blobs, session } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { blobStoresIn } from "../../wiring/keeping.js";
import { settingsFrom } from "../../wiring/settings.js";
import { filesUnder } from "../erasure/scan.js";
import { hasS3, startS3 } from "../servers/s3.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { ownServer, type Defer } from "../storage/fixtures.js";

const cleanUps: Parameters<Defer>[0][] = [];
const [folder, server, s3] = await Promise.all([
  scratchFolder(),
  ownServer((cleanUp) => cleanUps.unshift(cleanUp)),
  hasS3() ? startS3() : undefined,
]);
afterAll(async () => {
  for (const cleanUp of [...cleanUps, folder.remove, s3?.stop]) await cleanUp?.();
});

const stores: Record<string, BlobStore> = {
  JetStream: jetStreamBlobs(await server.open()),
  "a folder": fileBlobs(join(folder.path, "not", "yet made")),
  ...(s3 && { S3: s3Blobs({ ...s3.options, prefix: "contract" }) }),
};
const newKey = (run = randomUUID()) => `tenant/${run}/${randomBytes(32).toString("hex")}`;

describe.each(Object.entries(stores))("blobs in %s", (_, store) => {
  const holds = async (key: string, data: Uint8Array) => Buffer.compare((await store.get(key))!, data) === 0;

  test.each([1, 1000 * 1024 - 4, 1000 * 1024, 5_000_000])("%i bytes come back as they were", async (length) => {
    const [key, data] = [newKey(), randomBytes(length + 2).subarray(1, -1)];
    expect(await store.get(key)).toBeUndefined();
    await store.put(key, data);
    expect(await holds(key, data)).toBe(true);
  });

  test("a blob is never overwritten", async () => {
    const [key, data] = [newKey(), randomBytes(1000)];
    await store.put(key, data);
    await store.put(key, randomBytes(2000));
    expect(await holds(key, data)).toBe(true);
  });

  test("a reader sees all of a blob or none, while several write it", async () => {
    const [key, data] = [newKey(), randomBytes(3_000_000)];
    let writing = true;
    const writes = Promise.all([1, 2, 3].map(() => store.put(key, data))).finally(() => (writing = false));
    while (writing) expect([undefined, data.length]).toContain((await store.get(key))?.length);
    await writes;
    expect(await holds(key, data)).toBe(true);
  });

  test("deleting takes one blob, and can be repeated", async () => {
    const [run, data] = [randomUUID(), randomBytes(10)];
    const [gone, kept] = [newKey(run), newKey(run)];
    await Promise.all([store.put(gone, data), store.put(kept, data)]);
    for (const key of [gone, gone, newKey()]) await store.delete(key);
    expect(await store.get(gone)).toBeUndefined();
    expect(await holds(kept, data)).toBe(true);
  });
});

test("deleting a file also takes the draft that a crash left", async () => {
  const [root, key] = [join(folder.path, "drafts"), newKey()];
  await fileBlobs(root).put(key, randomBytes(10));
  await writeFile(join(root, `${key}.${randomUUID()}`), "half");
  await fileBlobs(root).delete(key);
  expect(await filesUnder(root)).toEqual([]);
});

describe.runIf(s3)("S3", () => {
  test("holds a Run's large content until it is erased, as the settings say", async () => {
    const { endpoint, bucket, accessKeyId, secretAccessKey } = s3!.options;
    const settings = settingsFrom({
      RUNNEL_BLOB_STORES: `s3://${bucket}/shop/blobs`,
      RUNNEL_S3_ENDPOINT: endpoint,
      RUNNEL_S3_ACCESS_KEY_ID: accessKeyId,
      RUNNEL_S3_SECRET_ACCESS_KEY: secretAccessKey,
    });
    const text = "word ".repeat(60_000);
    await using client = await session(new FakeModel([{ text }]), { blob: blobStoresIn(settings) });
    const { runId } = await client.ask({ name: "writer", model: "fake" }, "Write.");
    expect((await client.answer(runId)).text).toBe(text);
    expect(await s3!.keys("shop/blobs/")).toHaveLength(2);
    await client.erase({ runId });
    expect(await s3!.keys("shop/blobs/")).toEqual(["shop/blobs/runnel-store-id"]);
  });

  test.each([
    [{ secretAccessKey: "wrong-secret" }, /403 SignatureDoesNotMatch/],
    [{ bucket: "absent" }, /404 NoSuchBucket/],
  ])("with %j is refused at the start", async (wrong, message) => {
    const blob = s3Blobs({ ...s3!.options, ...wrong });
    await expect(session(new FakeModel(), { blob })).rejects.toMatchObject({
      name: "ConfigError",
      message: expect.stringMatching(message),
    });
  });
});
