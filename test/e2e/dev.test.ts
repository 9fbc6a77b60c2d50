import { execFileSync } from "node:child_process";
import { readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../sdk/index.js";
import { CLI, collect, Program, until } from "../harness/index.js";
import { freePort } from "../harness/program.js";
import { scratchFolder } from "../servers/scratch-folder.js";

const processesOn = (folder) =>
  execFileSync("ps", ["-A", "-ww", "-o", "args="], { encoding: "utf8" })
    .split("\n")
    .filter((line) => line.includes(folder));

/** A model that answers "hang" only in a process that was started with WAKE set. */
const MODELS = `export const models = [{
  call: async ({ messages: [{ content }] }) =>
    content === "hang" && !process.env.WAKE ? new Promise(() => {}) : { text: "re " + content },
}];`;

test("`runnel dev` on its own folder keeps its Runs and key across a kill, and leaves no process", async () => {
  const { path, remove } = await scratchFolder();
  onTestFinished(remove);
  const [data, config, port] = [join(path, "my data"), join(path, "runnel.yaml"), await freePort()];
  await writeFile(join(path, "models.mjs"), MODELS);
  await writeFile(config, "module: models.mjs\n");
  const dev = new Program([CLI, "dev", "--data", data, "--config", config, "--port", String(port)]);
  onTestFinished(() => dev.kill());
  const [, address] = await dev.start();
  expect(address).toBe(`127.0.0.1:${port}`);
  expect((await stat(join(data, "key"))).mode & 0o077).toBe(0);
  const key = await readFile(join(data, "key"), "utf8");
  const client = connect(address, { key, scope: { tenant: "acme" }, retrySeconds: 50 });
  onTestFinished(() => client.close());

  await client.publish({ name: "echo", model: "any" }, { alias: "echo" });
  const done = await client.dispatch("echo", { input: "hello", idempotencyKey: "k" });
  await collect(client.stream(done.runId));
  expect((await client.list()).runs).toHaveLength(1);
  const live = await client.dispatch("echo", { input: "hang" });
  await until(async () => (await client.status(live.runId)).turns);

  const second = await new Program([...dev.args, "--port", "0"]).run();
  expect(second).toEqual({ exit: 1, output: expect.stringMatching(/^ConfigError: .*my data/) });
  expect(processesOn(data).join()).toContain("nats-server");
  await dev.kill();
  await until(() => processesOn(data).length === 0);

  dev.env.WAKE = "true";
  await dev.start();
  expect(await collect(client.streamText(live.runId))).toEqual(["re hang"]);
  expect(await client.answer(done.runId)).toMatchObject({ text: "re hello" });
  expect(await client.dispatch("echo", { input: "hello", idempotencyKey: "k" })).toEqual({ ...done, created: false });
  expect((await client.list({ terminalState: "completed" })).runs).toHaveLength(2);
  expect(await dev.kill("SIGINT")).toBe(0);
  await until(() => processesOn(data).length === 0);
}, 180_000);
