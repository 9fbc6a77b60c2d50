import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { afterAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { ConfigError, PortInUse } from "../../core/errors.js";
import { createLogger } from "../../platform/logger.js";
import { natsBinary } from "../../platform/servers/nats-binary.js";
import { startNatsServer } from "../../platform/servers/nats-server.js";
import { startTethered } from "../../platform/servers/tether.js";
import { openJetStream } from "../../platform/storage/jetstream/index.js";
import { livingProcesses, startScript } from "./processes.js";

const root = mkdtempSync(join(tmpdir(), "runnel-test-"));
let dataDir;
beforeEach(() => void (dataDir = mkdtempSync(join(root, `it's "my" $HOME \\ ü `))));
afterAll(() => rmSync(root, { recursive: true }));

async function start(options = {}) {
  const server = await startNatsServer({ dataDir, ...options });
  onTestFinished(server.stop);
  return server;
}

async function answerToPing(url, token) {
  const socket = connect(Number(new URL(url).port), "127.0.0.1");
  socket.write(`CONNECT ${JSON.stringify({ user: "runnel", pass: token, verbose: false })}\r\nPING\r\n`);
  for await (const line of createInterface({ input: socket })) {
    if (line.startsWith("INFO")) continue;
    socket.destroy();
    return line;
  }
}

async function startOwner() {
  const owner = startScript(
    `import { startNatsServer } from "./platform/servers/nats-server.js";
    const server = await startNatsServer({ dataDir: process.argv[1] });
    process.on("SIGINT", () => console.log("interrupted"));
    console.log(JSON.stringify(server));`,
    dataDir,
  );
  return { ...owner, server: JSON.parse(await owner.nextLine()) };
}

test("it syncs every write, on loopback, in the given folder", async () => {
  const server = await start({ maxStoreBytes: 5_000_000 });
  expect(await (await fetch(`${server.monitorUrl}/varz`)).json()).toMatchObject({
    host: "127.0.0.1",
    http_host: "127.0.0.1",
    jetstream: { config: { sync_always: true, max_storage: 5_000_000, store_dir: join(dataDir, "jetstream") } },
  });
});

test("the token is required, private and the same after a restart", async () => {
  const first = await start();
  expect(await answerToPing(first.url, first.token)).toBe("PONG");
  expect(await answerToPing(first.url, "wrong")).toContain("Authorization Violation");
  expect(livingProcesses(first.pid).join()).not.toContain(first.token);
  for (const file of ["token", "issuer", "nats.conf"]) expect(statSync(join(dataDir, file)).mode & 0o777).toBe(0o600);
  await first.stop();
  await expect.poll(() => livingProcesses(first.pid)).toEqual([]);
  expect(await start({ port: Number(new URL(first.url).port) })).toMatchObject({ url: first.url, token: first.token });
});

test("a folder in use is refused, and its server goes on", async () => {
  const server = await start();
  await expect(start()).rejects.toMatchObject({ name: "ConfigError", message: expect.stringContaining("in use") });
  expect(await answerToPing(server.url, server.token)).toBe("PONG");
});

test("a port in use is refused, and the folder stays usable", async () => {
  const other = await start({ dataDir: join(dataDir, "other") });
  await expect(start({ port: Number(new URL(other.url).port) })).rejects.toThrow(PortInUse);
  await start();
});

test("unusable settings name their cause", async () => {
  writeFileSync(join(dataDir, "file"), "");
  await expect(start({ dataDir: join(dataDir, "file") })).rejects.toThrow(ConfigError);
  await expect(start({ binary: join(dataDir, "absent") })).rejects.toThrow(/did not start[^]*absent/);
  await expect(start({ port: 70000 })).rejects.toThrow(/70000/);
  await expect(start({ maxStoreBytes: -1 })).rejects.toThrow(/maxStoreBytes/);
});

test("a killed server can be started again at once", async () => {
  const first = await start();
  process.kill(first.pid, "SIGKILL");
  const second = await start();
  expect(await answerToPing(second.url, first.token)).toBe("PONG");
});

test("a killed owner leaves no process, even a frozen one, and its folder can be used at once", async () => {
  const { child, server } = await startOwner();
  process.kill(server.pid, "SIGSTOP");
  child.kill("SIGKILL");
  expect((await start()).token).toBe(server.token);
  expect(livingProcesses(server.pid)).toEqual([]);
});

test("Ctrl-C reaches the owner and not the server", async () => {
  const { child, server, nextLine } = await startOwner();
  process.kill(-child.pid, "SIGINT");
  expect(await nextLine()).toBe("interrupted");
  expect(await answerToPing(server.url, server.token)).toBe("PONG");
});

test("a folder that was written by a server without accounts opens whole", async () => {
  const open = ({ url, token }) => openJetStream({ url, token, acceptUnsynced: true, logger: createLogger("silent") });
  const args = ["-js", "-sd", dataDir, "-a", "127.0.0.1", "-p", "-1", "--auth", "old"];
  let url = "";
  const old = await startTethered(await natsBinary(), args, {
    orphanSignal: "KILL",
    isReady: (line) => ((url ||= /client connections on (\S+)$/.exec(line)?.[1] ?? ""), line.endsWith("is ready")),
  });
  onTestFinished(old.stop);
  const run = { tenant: "acme", runId: randomUUID() };
  const before = await open({ url, token: "old" });
  await before.append(run, 0, Buffer.from("first"));
  await before.put("some.key", Buffer.from("value"));
  await before.close();
  await old.stop();

  const after = await open(await start());
  onTestFinished(() => after.close());
  expect(await after.append(run, 1, Buffer.from("second"))).toBe(2);
  expect((await after.read(run.runId, 0)).commits.map(({ data }) => Buffer.from(data).toString())).toEqual([
    "first",
    "second",
  ]);
  expect(Buffer.from((await after.get("some.key"))!).toString()).toBe("value");
});
