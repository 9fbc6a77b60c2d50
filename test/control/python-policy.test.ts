import { execFile, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { calls, deploy, WIRINGS } from "../harness/index.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { approve, outcomesOf, parked } from "./observe.js";

const PYTHON = "/usr/bin/python3";
const PROTO = fileURLToPath(new URL("../../proto", import.meta.url));
const SERVER = fileURLToPath(new URL("policy_server.py", import.meta.url));
const KEY = "the-policy's-key";
const DONE = { text: "Done." };

const hasGrpc = spawnSync(PYTHON, ["-c", "import grpc, grpc_tools.protoc"]).status === 0;

describe.runIf(hasGrpc || process.env.CI === "true")("a policy in Python", () => {
  let stubs: Awaited<ReturnType<typeof scratchFolder>>;
  beforeAll(async () => {
    stubs = await scratchFolder();
    const files = readdirSync(join(PROTO, "runnel/v1")).map((name) => `runnel/v1/${name}`);
    // Debian's protoc is too old to parse `optional` fields, but it generates from what buf has parsed.
    const parsed = join(stubs.path, "descriptors.binpb");
    await promisify(execFile)("npx", ["--no", "--", "buf", "build", PROTO, "--as-file-descriptor-set", "-o", parsed]);
    const outputs = [`--python_out=${stubs.path}`, `--grpc_python_out=${stubs.path}`];
    // Run as a module it would add an include path, which cannot go with descriptors.
    const protoc = "import sys; from grpc_tools import protoc; sys.exit(protoc.main(sys.argv))";
    await promisify(execFile)(PYTHON, ["-c", protoc, `--descriptor_set_in=${parsed}`, ...outputs, ...files]);
  });
  afterAll(() => stubs.remove());

  async function startPolicy() {
    const child = spawn(PYTHON, [SERVER, stubs.path, KEY]);
    const exited = once(child, "exit");
    onTestFinished(() => void child.kill("SIGKILL"));
    let errors = "";
    child.stderr.on("data", (text) => (errors += text));
    for await (const address of createInterface({ input: child.stdout }))
      return { address, stop: () => (child.kill("SIGKILL"), exited) };
    throw new Error(`The policy did not start:\n${errors}`);
  }

  test.each(WIRINGS)(
    "allows, approves, asks and denies over gRPC, and denies once it is gone, on %s",
    async (wiring) => {
      const { address, stop } = await startPolicy();
      const runnel = await deploy(wiring, {
        config: { policy: { address, keyEnv: "POLICY_KEY" } },
        env: { POLICY_KEY: KEY },
      });
      const refund = (amount: number | bigint): [string, object] => ["destructive", { amount }];
      // A read, the same as providers send it with no arguments, each verdict, no verdict, and a check that raises.
      const wanted = calls(
        "read",
        ["read", ""],
        refund(5),
        ["write", { amount: 50 }],
        refund(2n ** 63n - 1n),
        refund(-1),
        "write",
      );
      const agent = runnel.agent([wanted, DONE], { tools: ["read", "write", "destructive"] });
      const run = await agent.dispatch();
      expect(await parked(run)).toMatchObject([{ call: { name: "write", arguments: { amount: 50 } } }]);
      await approve(runnel.client, run);
      const report = await run.settled();
      expect(outcomesOf(report)).toEqual(["ok", "ok", "ok", "ok", "denied", "denied", "denied"]);
      expect(report.waits.filter(({ by }) => by === "policy")).toMatchObject([{ call: { arguments: { amount: 5 } } }]);
      expect(agent.results[4]).toContain("9223372036854775807 is too much");
      expect(agent.effects).toHaveLength(4);

      const failureOf = async (plan: string, input: any = "héllo") =>
        (await agent.run({ input, scope: { labels: { plan } } })).failure;
      expect((await failureOf("unpaid"))?.message).toContain("acme may not say héllo");
      expect((await failureOf("unpaid", { order: 1 }))?.message).toContain('acme may not say {"order":1}');
      expect((await failureOf("unheard-of"))?.code).toBe("PolicyDenied");
      await stop();
      expect((await failureOf("gold"))?.code).toBe("PolicyDenied");
      expect(agent.requests).toHaveLength(2);
      expect(runnel.output).not.toContain(KEY);
    },
  );
});
