import { execFile } from "node:child_process";
import { readdir } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { service as healthService } from "grpc-health-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { calls, SERVICES, sharedDeployment, WIRINGS } from "../harness/index.js";
import { scratchFolder } from "../servers/scratch-folder.js";

const run = promisify(execFile);
const here = (path) => fileURLToPath(new URL(path, import.meta.url));

/** The first of these programs that works. Without one its tests are skipped, or fail in CI. */
async function find(programs, args) {
  for (const program of programs) if (await run(program, args).catch(() => false)) return program;
  return process.env.CI === "true" ? programs[0] : undefined;
}

const grpcurl = await find(["grpcurl"], ["-version"]);
const python = await find(["python3", "/usr/bin/python3"], ["-c", "import grpc, grpc_tools.protoc"]);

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
    const protos = (await readdir(here("../../proto/runnel/v1"))).map((name) => `runnel/v1/${name}`);
    const outputs = [`--python_out=${stubs}`, `--grpc_python_out=${stubs}`];
    // Debian's protoc is too old to parse `optional` fields, so it is given what buf has parsed.
    const parsed = `${stubs}/descriptors.binpb`;
    await run("npx", ["--no", "--", "buf", "build", here("../../proto"), "--as-file-descriptor-set", "-o", parsed]);
    const protoc = "import sys; from grpc_tools import protoc; sys.exit(protoc.main(sys.argv))";
    await run(python, ["-c", protoc, `--descriptor_set_in=${parsed}`, ...outputs, ...protos]);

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
