import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { scratchFolder } from "../servers/scratch-folder.js";
import { devIn, ROOT, runnel, shell } from "./shell.js";

async function started(args: string[] = [], env = {}, ready?: RegExp) {
  const folder = await scratchFolder();
  const dev = devIn(folder.path, args, env);
  onTestFinished(() => dev.kill("SIGTERM").then(folder.remove));
  await dev.start(ready);
  return { dev, cwd: folder.path, address: /serving on (\S+)/.exec(dev.output)![1] };
}

const DEMO_END = /--help\n/;

test("--version is the package's", async () => {
  const { version } = JSON.parse(await readFile(join(ROOT, "package.json"), "utf8"));
  expect(await runnel(["--version"])).toEqual({ exit: 0, stdout: `${version}\n`, stderr: "" });
});

test("the demo shows a whole Run and ends", async () => {
  const { exit, stdout, stderr } = await runnel(["demo"]);
  expect({ exit, stderr }).toEqual({ exit: 0, stderr: "" });
  expect(stdout).toMatch(/tool_call_started +demo_lookup_order[^]+run_settled +completed/);
  expect(stdout).toContain("Order A1 has shipped. (This reply is scripted.)\nTokens  280 in, 32 out\nCost    $0.00132");
});

test("dev --demo serves beside a config, and each command that it suggests works", async () => {
  const config = join(ROOT, "examples/dev-server/runnel.yaml");
  const { dev, cwd } = await started(["--demo", "--config", config], {}, DEMO_END);
  expect(dev.output).toMatch(/^Runnel is serving on 127.0.0.1:\d+\n[^]+Order A1 has shipped/);
  const commands = dev.output.split("try:\n")[1].trim().split("\n");
  const results = await Promise.all(commands.map((command) => shell(["sh", "-c", command], { cwd: process.cwd() })));
  expect(results.map(({ exit }) => exit)).toEqual([0, 0, 0, 0]);
  expect(results[0].stdout).toBe("Order B2 has shipped. (This reply is scripted.)\n");
  const asked = await runnel(["ask", join(ROOT, "examples/dev-server/shop.yaml"), "Where is C3?"], { cwd });
  expect(asked.stdout).toBe("C3 is being packed.\n");
});

test("dev --demo does not hang when the config makes its call wait", async () => {
  const folder = await scratchFolder();
  onTestFinished(folder.remove);
  await writeFile(join(folder.path, "config.yaml"), 'approvalSelectors: ["@all"]');
  const { dev } = await started(["--demo", "--config", join(folder.path, "config.yaml")], {}, DEMO_END);
  expect(dev.output).toMatch(/wait_opened\n\nAnswer +None/);
});

test("the dev server's key goes to no other address, also after it has stopped", async () => {
  const { dev, cwd, address } = await started();
  let connections = 0;
  const other = createServer((socket) => (connections++, socket.destroy())).listen(0, "127.0.0.1");
  onTestFinished(() => void other.close());
  await once(other, "listening");
  const elsewhere = `127.0.0.1:${(other.address() as any).port}`;
  const refused = { exit: 1, stderr: expect.stringMatching(/^ConfigError: Set RUNNEL_KEY .*\n$/) };

  expect(await runnel(["keys", "list", "--address", elsewhere], { cwd })).toMatchObject(refused);
  expect(await runnel(["keys", "list"], { cwd, env: { RUNNEL_ADDRESS: elsewhere } })).toMatchObject(refused);
  expect(connections).toBe(0);
  expect(await runnel(["keys", "list", "--address", address], { cwd })).toMatchObject({ exit: 0, stdout: "[]\n" });

  const env = { RUNNEL_KEY: "another-key" };
  const broken = await runnel(["keys", "list", "--address", elsewhere, "--retry-seconds", "0"], { cwd, env });
  expect(broken.stderr).toMatch(/^Unavailable: /);

  expect(await dev.kill("SIGTERM")).toBe(0);
  expect((await runnel(["keys", "list"], { cwd })).stderr).toMatch(/^ConfigError: No `runnel dev` is running/);
});

test("a key that was given is needed by the commands too", async () => {
  const env = { RUNNEL_KEY: "a-key-of-the-test's-own" };
  const { cwd, address } = await started([], env);
  expect((await runnel(["keys", "list"], { cwd })).stderr).toMatch(/^ConfigError: .*RUNNEL_KEY/);
  expect((await runnel(["keys", "list", "--data", join(cwd, ".runnel")], { cwd: "/", env })).stdout).toBe("[]\n");
  expect((await runnel(["keys", "list"], { cwd: "/", env: { ...env, RUNNEL_ADDRESS: address } })).stdout).toBe("[]\n");
});

test.each([
  ["--port", ["dev", "--port", "http"], {}],
  ["--data", ["dev", "--data", ""], {}],
  ["service", ["serve", "database"], {}],
  ["RUNNEL_PORT", ["dev"], { RUNNEL_PORT: "70000" }],
  ["RUNNEL_LOG_LEVEL", ["dev", "--port", "0"], { RUNNEL_LOG_LEVEL: "loud" }],
  ["NATS_URL", ["dev", "--port", "0"], { NATS_URL: "not a/url" }],
  ["DATABASE_URL", ["dev", "--port", "0"], { DATABASE_URL: "not a url" }],
  ["RUNNEL_INTERNAL_KEY", ["serve", "log", "--port", "0"], {}],
  ["RUNNEL_ADDRESS", ["list"], { RUNNEL_ADDRESS: "no port", RUNNEL_KEY: "key" }],
  ["missing.yaml", ["dev", "--port", "0", "--config", "missing.yaml"], {}],
])("a bad %s is one typed line that names it", async (name, args, env) => {
  const folder = await scratchFolder();
  onTestFinished(folder.remove);
  const stderr = expect.stringMatching(new RegExp(`^(ConfigError|InvalidArgument): .*${name}.*\\n$`));
  expect(await runnel(args, { cwd: folder.path, env })).toEqual({ exit: 1, stdout: "", stderr });
});
