import { inspect } from "node:util";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { natsBinary } from "../../platform/servers/nats-binary.js";
import { startTethered } from "../../platform/servers/tether.js";
import { demand } from "../../platform/storage/jetstream/api.js";
import { Connection } from "../../platform/storage/jetstream/connection.js";
import { openJetStream } from "../../platform/storage/jetstream/index.js";
import { Monitor } from "../../platform/storage/jetstream/monitor.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { bytes, newRun, ownServer, silent, times } from "./fixtures.js";
import { startProxy } from "./proxy.js";

const failure = (name: string, message: RegExp) => ({ name, message: expect.stringMatching(message) });

/** nats-server with its own defaults, which do not sync. */
async function plainServer(...args: string[]) {
  const { path: folder, remove } = await scratchFolder();
  let log = "";
  const all = ["--addr", "127.0.0.1", "--port", "-1", "--http_port", "-1", "--store_dir", folder, ...args];
  const server = await startTethered(await natsBinary(), all, {
    orphanSignal: "KILL",
    isReady: (line) => (log += `${line}\n`).includes("Server is ready"),
  });
  onTestFinished(async () => {
    await server.stop();
    await remove();
  });
  return {
    host: /client connections on (\S+)/.exec(log)![1],
    monitorUrl: `http://${/monitor on (\S+)/.exec(log)![1]}`,
  };
}

/** Changes the Records' stream as an operator would. Gives its config. */
async function editStream({ url, token }: { url: string; token: string }, changes: object) {
  const connection = await Connection.open(url, token, new Monitor([]), silent);
  const { config } = await demand<{ config: object }>(connection, "STREAM.INFO.RUNNEL_RECORDS_0");
  await demand(connection, "STREAM.UPDATE.RUNNEL_RECORDS_0", { ...config, ...changes });
  await connection.close();
  return config;
}

test("a server that does not sync is refused unless accepted, and warned of where that is unknown", async () => {
  const { host, monitorUrl } = await plainServer("--jetstream");
  const warnings: string[] = [];
  const logger = pino({ level: "warn" }, { write: (line) => warnings.push(line) });
  const options = { url: host, monitorUrls: [monitorUrl], logger };
  await expect(openJetStream(options)).rejects.toMatchObject(failure("ConfigError", /sync_interval: always/));
  await (await openJetStream({ ...options, acceptUnsynced: true })).close();
  expect(warnings).toEqual([]);
  await (await openJetStream({ url: host, logger })).close();
  expect(warnings).toEqual([expect.stringContaining("sync_interval: always")]);
});

test("a monitoring URL that does not answer is not taken for a yes", async () => {
  const [server, gone] = [await ownServer(onTestFinished), await ownServer(onTestFinished)];
  await gone.kill();
  const monitorUrls = [`http://127.0.0.1:${gone.port}`];
  await expect(server.open({ monitorUrls })).rejects.toMatchObject(failure("Unavailable", /varz/));
});

test("a server without JetStream is refused", async () => {
  const { host } = await plainServer();
  await expect(openJetStream({ url: host, logger: silent })).rejects.toMatchObject(
    failure("ConfigError", /without JetStream/),
  );
});

test.for([
  [/"version":"[^"]*"/, '"version":"2.9.25"', /2\.9\.25.*2\.10 or later/],
  [/"max_payload":\d+/, '"max_payload":65536', /max_payload/],
] as const)("a server that announces %s as %s is refused", async ([field, announced, reason]) => {
  const server = await ownServer(onTestFinished);
  const proxy = await startProxy(onTestFinished, server.port);
  proxy.toClient = (frame) => frame.replace(field, announced);
  await expect(server.open({ url: proxy.url })).rejects.toMatchObject(failure("ConfigError", reason));
});

test("a wrong token and an absent server are told apart", async () => {
  const server = await ownServer(onTestFinished);
  await expect(server.open({ token: "wrong" })).rejects.toMatchObject(failure("ConfigError", /refused the login/));
  await server.open({ url: `nats://${server.token}@127.0.0.1:${server.port}`, token: undefined });
  await server.kill();
  await expect(server.open()).rejects.toMatchObject(failure("Unavailable", new RegExp(`connect.*:${server.port}`)));
});

test("a URL may list servers and carry a password, which no error shows", async () => {
  const { host } = await plainServer("--jetstream", "--user", "runnel", "--pass", "s3cret/@");
  const gone = await ownServer(onTestFinished);
  await gone.kill();
  const open = (url: string) => openJetStream({ url, acceptUnsynced: true, logger: silent });
  await (await open(`${gone.url}, nats://runnel:s3cret%2F%40@${host}`)).close();
  for (const [url, name] of [
    [`nats://runnel:s3cret@${host}`, "ConfigError"],
    [`nats://runnel:s3cret/@${host}`, "ConfigError"],
    [`nats://runnel:s3cret,x@${host}`, "ConfigError"],
    [`http://runnel:s3cret@${host}`, "ConfigError"],
    [`nats://runnel:s3cret@127.0.0.1:${gone.port}`, "Unavailable"],
  ]) {
    const error = await open(url).catch((error) => error);
    expect(error.name).toBe(name);
    expect(inspect(error, { depth: null })).not.toContain("s3cret");
  }
});

test("processes that start at once share the streams, and another slot map is refused", async () => {
  const server = await ownServer(onTestFinished);
  const storages = await Promise.all(times(5, () => server.open({ streams: 4 })));
  await Promise.all(times(200, (i) => storages[i % 5].append(newRun(), 0, bytes("a"))));
  const heads = await storages[0].heads();
  expect(heads.filter((head) => head > 0)).toHaveLength(4);
  expect(heads.reduce((sum, head) => sum + head)).toBe(200);
  for (const streams of [undefined, 5]) {
    await expect(server.open({ streams })).rejects.toMatchObject(failure("ConfigError", /over 4 stream/));
  }
  await expect(server.open({ streams: 65 })).rejects.toMatchObject(failure("ConfigError", /1 to 64/));
  expect(await server.streams()).toHaveLength(5);
});

test("a stream that was told to drop old data is refused", async () => {
  const server = await ownServer(onTestFinished);
  await server.open();
  await editStream(server, { discard: "old" });
  await expect(server.open()).rejects.toMatchObject(failure("ConfigError", /discard = old/));
});

test("a stream's own size limit is a full store", async () => {
  const server = await ownServer(onTestFinished);
  const storage = await server.open();
  await editStream(server, { max_bytes: 3000 });
  const results = await Promise.allSettled(times(20, () => storage.append(newRun(), 0, Buffer.alloc(1000))));
  expect(results.flatMap((result) => (result.status === "rejected" ? [result.reason.name] : []))).toEqual(
    times(18, () => "StorageFull"),
  );
});

test("a stream from before an upgrade gets atomic batches", async ({ skip }) => {
  const server = await ownServer(onTestFinished);
  skip(/^2\.1[01]\./.test(server.version));
  await server.open();
  await editStream(server, { allow_atomic: false });
  await server.open();
  expect(await editStream(server, {})).toMatchObject({ allow_atomic: true });
});
