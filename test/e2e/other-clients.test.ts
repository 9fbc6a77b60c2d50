import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { service as healthService } from "grpc-health-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { calls, SERVICES, sharedDeployment, WIRINGS } from "../harness/index.js";
import { findProgram, python } from "../harness/python.js";
import { scratchFolder } from "../servers/scratch-folder.js";

const run = promisify(execFile);
const here = (path) => fileURLToPath(new URL(path, import.meta.url));

const grpcurl = await findProgram(["grpcurl"], ["-version"]);

describe.each(WIRINGS)("%s", (wiring) => {
  const runnel = sharedDeployment(wiring);

  test.runIf(grpcurl)("grpcurl dispatches a Run and reads its report, through reflection", async () => {
    const curl = async (...args) => (await run(grpcurl, ["-plaintext", ...args])).stdout;
    const call = (method, request) =>
      curl("-H", `authorization: Bearer ${runnel.key}`, "-d", JSON.stringify(request), runnel.address, method);
    const ask = async (name, request) => JSON.parse(await call(`runnel.v1.RunnelService/${name}`, request));
    const agent = runnel.agent([calls(["read", { orderId: "A1" }]), { text: "A1 has shipped." }], { tools: ["read"] });

    expect((await curl(runnel.address, "list")).split("\n")).toContain("runnel.v1.RunnelService");
    const { hash } = await ask("Publish", { spec: JSON.stringify(agent.spec) });
    const { runId } = await ask("Dispatch", { scope: { tenant: "acme" }, version: hash, input: { text: "A1?" } });
    expect(await call("runnel.v1.RunnelService/Stream", { runId })).toContain("runSettled");
    expect((await ask("Report", { runId })).report).toMatchObject({
      terminalState: "TERMINAL_STATE_COMPLETED",
      modelCalls: [{}, { text: "A1 has shipped." }],
      toolCalls: [{ argumentsJson: '{"orderId":"A1"}', result: { text: "ok" } }],
    });
    await expect(ask("Report", { runId: "x" })).rejects.toThrow(/Code: NotFound\s+Message: There is no Run/);
    await expect(ask("Report", { runId: "x" })).rejects.toThrow(/"reason":\s*"RunNotFound"/);
    expect(JSON.parse(await curl(runnel.address, "grpc.health.v1.Health/Check"))).toEqual({ status: "SERVING" });
  });

  test("every service answers a health check without a key", async () => {
    const Health = grpc.makeGenericClientConstructor(healthService, "");
    for (const service of SERVICES) {
      const client = new Health(runnel.addresses[service], grpc.credentials.createInsecure(), {
        "grpc.enable_http_proxy": 0,
      });
      onTestFinished(() => client.close());
      expect(await promisify(client.Check.bind(client))({ service: "" })).toEqual({ status: "SERVING" });
    }
  });

  test.runIf(python)("a Python client reads odd text, long integers and large results", async () => {
    const { path: stubs, remove } = await scratchFolder();
    onTestFinished(remove);
    await run(here("../../examples/python/make-stubs.sh"), [stubs], { env: { ...process.env, PYTHON: python } });

    const odd = "nul\0 half\ud83d.";
    const agent = runnel.agent(
      [calls("read", ["bigint", { id: 1234567890123456789n }], "write"), { text: [odd, "\ud83d", "\ude00"] }],
      { instructions: "é😀", tools: { read: () => odd, bigint: (input) => input, write: () => "x".repeat(5_000_000) } },
    );
    const { secret } = await runnel.client.createKey({ tenant: "python" });
    const { stdout } = await run(python, [here("client.py"), runnel.address, secret, JSON.stringify(agent.spec)], {
      env: { ...process.env, PYTHONPATH: stubs, PYTHONUTF8: "1" },
    });
    const read = JSON.parse(stdout);
    expect(read).toEqual({
      version: await agent.publish(),
      runId: expect.any(String),
      last: "run_settled",
      input: "nul\0 😀",
      results: [odd.toWellFormed(), "1234567890123456789", "x".repeat(20)],
      text: `${odd.toWellFormed()}😀`,
      messages: 6,
      listed: [read.runId],
      unknownRun: ["NOT_FOUND", expect.stringContaining("There is no Run")],
      badSpec: ["INVALID_ARGUMENT", expect.stringContaining("The Spec is not valid")],
    });
  });
});
