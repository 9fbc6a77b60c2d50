import { afterAll, expect, test } from "vitest";
import { sharedDeployment, until } from "../harness/index.js";
import { saying } from "./calling.js";
import { startProvider } from "./provider.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { PROTOCOLS } from "./streams.js";

const calls = [{ id: "functions.sleep:0", name: "missing", arguments: '{ "z": 1.50,\n "a": 9007199254740993 }' }];

/** A model named `stalling-…` thinks and makes a call, and then leaves the first try of its next Turn hanging. */
const provider = await startProvider((request, reply) => {
  const { model } = request.body;
  const count = requestsTo(model).length;
  if (!model.startsWith("stalling") || count > 2) return saying()(request, reply);
  if (count === 1) saying({ thinking: "Hm. ", signature: "c2lnbmVk", text: ["é"], calls })(request, reply);
});
afterAll(provider.close);
const requestsTo = (model) => provider.requests.filter(({ body }) => body.model === model);

const { baseUrl } = provider;
const runnel = sharedDeployment("one process", {
  leaseSeconds: 1,
  env: {
    RUNNEL_CONFIG: undefined,
    OPENAI_API_KEY: "for-openai",
    OPENAI_BASE_URL: baseUrl,
    ANTHROPIC_API_KEY: "for-anthropic",
    ANTHROPIC_BASE_URL: new URL(baseUrl).origin,
  },
});

async function keysSentTo(model) {
  await runnel.client.ask({ name: "a", model }, "hi");
  const [{ path, headers }] = requestsTo(model);
  return [path, JSON.stringify(headers).match(/for-\w+/g)];
}

test("with two keys and no config file, each model and each key reach their own provider", async () => {
  expect(await keysSentTo("claude-opus-5")).toEqual(["/v1/messages", ["for-anthropic"]]);
  expect(await keysSentTo("gpt-5")).toEqual(["/v1/responses", ["for-openai"]]);
  expect(await keysSentTo("tuned")).toEqual(["/v1/responses", ["for-openai"]]);
});

test("an executor of its own needs only a key, and says so when it has none", async () => {
  await expect(runnel.addExecutor({ OPENAI_API_KEY: undefined, ANTHROPIC_API_KEY: undefined })).rejects.toThrow(
    "or else OPENAI_API_KEY",
  );
  await (await runnel.addExecutor({ OPENAI_API_KEY: undefined })).kill("SIGTERM");
});

test("on each protocol, the request after a killed executor is the same bytes, signed reasoning included", async () => {
  const folder = await scratchFolder();
  const RUNNEL_CONFIG = join(folder.path, "config.json");
  const models = PROTOCOLS.map((type) => `stalling-${type}`);
  const providers = PROTOCOLS.map((type, index) => ({ type, baseUrl, models: [models[index]] }));
  await writeFile(RUNNEL_CONFIG, JSON.stringify({ providers }));
  const program = runnel.programs.executor;
  program.env.RUNNEL_CONFIG = RUNNEL_CONFIG;
  await program.restart();
  await until(() => runnel.executors());

  const replies = Promise.all(
    models.map((model) => runnel.client.ask({ name: "a", model, instructions: "Be exact." }, { z: 1, a: "é" })),
  );
  await until(() => models.every((model) => requestsTo(model).length === 2));
  await program.restart();
  expect((await replies).map(({ text }) => text)).toEqual(["ok", "ok", "ok"]);
  for (const model of models) {
    const [, before, after] = requestsTo(model);
    expect(before.text).toContain("c2lnbmVk");
    expect(after.text).toBe(before.text);
    // The environment's keys are not for a baseUrl that the file gives.
    expect(JSON.stringify(after.headers)).not.toContain("for-");
  }
  await folder.remove();
});
