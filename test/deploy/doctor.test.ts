import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { checkNode } from "../../cli/doctor/local.js";
import { createLogger } from "../../platform/logger.js";
import { natsBinary } from "../../platform/servers/nats-binary.js";
import { startTethered } from "../../platform/servers/tether.js";
import { inspectJetStream } from "../../platform/storage/jetstream/inspect.js";
import { newAuthority, newCertificate } from "../../platform/tls/authority.js";
import { runnel as cli } from "../cli/shell.js";
import { sharedDeployment, WIRINGS } from "../harness/index.js";
import { freePort } from "../harness/program.js";
import { scratchFolder } from "../servers/scratch-folder.js";

let folder: Awaited<ReturnType<typeof scratchFolder>>;
beforeAll(async () => void (folder = await scratchFolder()));
afterAll(() => folder.remove());

async function doctor(env: object, ...args: string[]) {
  const { exit, stdout, stderr } = await cli(["doctor", ...args], { cwd: folder.path, env: env as any });
  expect(stderr).toBe("");
  // Each line that is not ok comes with its fix.
  expect(stdout.match(/^(problem|warning) .*\n(?! +Fix: \S)/gm)).toBeNull();
  return { exit, stdout };
}

test("it knows an old Node", () => {
  const levels = ["18.20.0", "20.9.0", "20.19.0", "24.1.0"].map((version) => [...checkNode(version)][0].level);
  expect(levels).toEqual(["problem", "problem", "ok", "ok"]);
});

test("it names wrong settings, certificates and config files, and shows no secret", async () => {
  const path = (name: string) => join(folder.path, name);
  const authority = await newAuthority();
  await Promise.all([writeFile(path("ca.crt"), authority.cert), writeFile(path("ca.key"), authority.key)]);
  const { cert, key } = await newCertificate({ certFile: path("ca.crt"), keyFile: path("ca.key") }, ["a"], { days: 3 });
  await Promise.all([writeFile(path("tls.crt"), cert), writeFile(path("tls.key"), key)]);
  await writeFile(path("runnel.yaml"), "module: ./tools.mjs\n");
  await writeFile(path("tools.mjs"), "throw new Error(`${process.env.SHOP_API_KEY} was refused`);\n");

  const { exit, stdout } = await doctor(
    {
      RUNNEL_LEASE_SECOND: "5",
      RUNNEL_TLS_CERT_FILE: path("tls.crt"),
      RUNNEL_TLS_KEY_FILE: path("tls.key"),
      SHOP_API_KEY: "hunter2-hunter2",
    },
    ...["executor", "--config", "runnel.yaml"],
  );
  expect(exit).toBe(1);
  expect(stdout).toMatch(/warning +Settings +RUNNEL_LEASE_SECOND is not a setting/);
  expect(stdout).toMatch(/problem +Settings +The executor service needs RUNNEL_INTERNAL_KEY/);
  expect(stdout).toMatch(/warning +TLS .*tls\.crt expires on/);
  expect(stdout).toMatch(/problem +Config +runnel\.yaml: \[redacted\] was refused/);
  expect(await doctor({ RUNNEL_KEY: "hunter2" })).toMatchObject({
    exit: 1,
    stdout: expect.stringMatching(/^(?![^]*hunter2)[^]*RUNNEL_KEY: must be/),
  });
});

test.each([
  ["log", { RUNNEL_BLOB_STORES: "blobs" }],
  ["gateway", { NATS_ISSUER_SEED: "not a seed" }],
])("it finds a setting that would stop the %s service", async (service, env) => {
  expect((await doctor(env, service)).stdout).toMatch(new RegExp(`problem +Settings .*${Object.keys(env)[0]}`));
});

test("it finds a NATS that does not sync, and makes no stream there", async () => {
  const [port, monitor] = await Promise.all([freePort(), freePort()]);
  const args = `--jetstream --addr 127.0.0.1 --port ${port} --http_port ${monitor} --store_dir`.split(" ");
  const isReady = (line: string) => line.endsWith("Server is ready");
  onTestFinished(
    (await startTethered(await natsBinary(), [...args, folder.path], { isReady, orphanSignal: "KILL" })).stop,
  );
  const url = `nats://127.0.0.1:${port}`;
  const { exit, stdout } = await doctor({ NATS_URL: url, NATS_MONITOR_URL: `http://127.0.0.1:${monitor}` });
  expect(exit).toBe(1);
  expect(stdout).toMatch(/problem +NATS .*power cut can lose\.\n +Fix: Set `sync_interval: always`/);
  expect((await inspectJetStream({ url, logger: createLogger("silent") })).streams).toEqual([]);
});

describe.runIf(WIRINGS.includes("five processes"))("on a deployment", () => {
  const runnel = sharedDeployment("five processes");
  const env = (more = {}) => ({ ...runnel.env, RUNNEL_ADDRESS: runnel.address, ...more });

  test("it finds nothing wrong with a sound one", async () => {
    expect(await doctor(env())).toMatchObject({
      exit: 0,
      stdout: expect.stringContaining("0 problem(s), 0 warning(s)."),
    });
  });

  test("it tells each key that is wrong", async () => {
    const wrong = "wrong-key-wrong-key";
    const DATABASE_URL = runnel.databaseUrl!.replace(/:\w+@/, `:${wrong}@`);
    const { exit, stdout } = await doctor(
      env({ DATABASE_URL, NATS_TOKEN: wrong, RUNNEL_KEY: `${wrong}1`, RUNNEL_INTERNAL_KEY: wrong }),
    );
    expect(exit).toBe(1);
    expect(stdout).not.toContain(wrong);
    expect(stdout).toMatch(/problem +NATS .*refused the login/);
    expect(stdout).toMatch(/problem +PostgreSQL .*\n +Fix: Correct the user, password/);
    expect(stdout.match(/refuses the key/g)).toHaveLength(4);
  });

  test("it tells of a service that is down, and that no executor is left", async () => {
    await Promise.all([runnel.programs.executor.kill(), runnel.programs.projections.kill()]);
    const { exit, stdout } = await doctor(env({ RUNNEL_STREAMS: "2" }));
    expect(exit).toBe(1);
    expect(stdout).toMatch(/problem +projections +Cannot reach/);
    expect(stdout).toMatch(/problem +scheduler +No executor is attached/);
    expect(stdout).toContain("Fix: Set RUNNEL_STREAMS to 1.");
  });
});
