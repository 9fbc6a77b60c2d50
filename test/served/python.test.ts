import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { agent } from "../../sdk/index.js";
import { sharedDeployment, TENANT, until } from "../harness/index.js";
import { python } from "../harness/python.js";
import { scratchFolder } from "../servers/scratch-folder.js";

const example = (name: string) => fileURLToPath(new URL(`../../examples/python/${name}`, import.meta.url));

describe.runIf(python)("the Python example", () => {
  const runnel = sharedDeployment("one process", { config: { module: example("model.mjs"), providers: [] } });
  let stubs: Awaited<ReturnType<typeof scratchFolder>>;
  let key: string;

  beforeAll(async () => {
    stubs = await scratchFolder();
    await promisify(execFile)(example("make-stubs.sh"), [stubs.path], { env: { ...process.env, PYTHON: python } });
    key = (await runnel.client.createKey({ tenant: TENANT, permissions: ["read", "run", "approve"] })).secret;
  });
  afterAll(() => stubs.remove());

  const start = (...args: string[]) => startScript(example("refund.py"), args);

  function startScript(script: string, args: string[] = []) {
    const PYTHONPATH = `${stubs.path}:${example("")}`;
    const env = { RUNNEL_ADDRESS: runnel.address, RUNNEL_KEY: key, RUNNEL_TENANT: TENANT, PYTHONPATH };
    const child = spawn(python!, ["-B", script, ...args], { env, stdio: ["ignore", "pipe", "inherit"] });
    const program = {
      output: "",
      exited: once(child, "close"),
      kill: (signal) => (child.kill(signal), program.exited),
    };
    child.stdout.setEncoding("utf8").on("data", (text) => (program.output += text));
    onTestFinished(async () => void (await program.kill("SIGKILL")));
    return program;
  }

  /** Kills the example once the bank has its payment, and before the bank has answered. */
  async function killedMidCall(onCrash: string) {
    const payments: any[] = [];
    const bank = createServer((request, response) => {
      void json(request).then((payment) => payments.push(payment) > 1 && response.end());
    });
    await once(bank.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void bank.close());
    const args = ["--on-crash", onCrash, "--bank", `http://127.0.0.1:${(bank.address() as AddressInfo).port}`];
    const first = start(...args);
    await until(() => payments.length);
    await first.kill("SIGKILL");
    const run = runnel.run(/Run (\S+)/.exec(first.output)![1]!);
    await run.record("tool_call_lost");
    return { run, payments, restart: () => start(...args, "--serve-only") };
  }

  test("publishes TypeScript's Version, serves its tool, approves the call and reads the report", async () => {
    const spec = agent("refunds").instructions("Refund what the customer asks for.").model("refunds-scripted");
    const { hash } = await runnel.client.publish(spec.tools("refund"), { context: {} });
    const program = start();
    expect(await program.exited).toEqual([0, null]);
    expect(program.output.replace(/Run \S+/, "Run id")).toBe(`Serving refund.
Version ${hash}
Run id
Needs approval: refund {"order":"A1","cents":1250}
The bank pays 1250 cents for A1.
Agent: The tool said: {"refunded":"A1"}
TERMINAL_STATE_COMPLETED: refund gave {"refunded":"A1"}
`);
  });

  test("its ToolServer takes and gives more than 4 MiB, reconnects, keeps long integers, and hears a cancel", async () => {
    const program = startScript(fileURLToPath(new URL("echo.py", import.meta.url)));
    await until(() => program.output.includes("serving"));
    const calling = (tool: string) =>
      JSON.stringify({
        kind: "workflow",
        name: tool,
        steps: [{ id: "it", kind: "tool", tool, input: { $ref: "input" } }],
      });
    const echo = await runnel.client.publish(calling("echo"));
    const text = "😀é".repeat(1_000_000);
    expect(((await runnel.client.ask(echo, { text })).output as any).text === text).toBe(true);
    await runnel.programs.gateway.restart("SIGTERM");
    expect((await runnel.client.ask(echo, { id: 1234567890123456789n })).output).toEqual({ id: 1234567890123456789n });

    const { runId } = await runnel.client.dispatch(await runnel.client.publish(calling("hang")), { input: {} });
    await until(() => program.output.includes("hanging"));
    await runnel.client.interrupt(runId);
    await until(() => program.output.includes("cancelled"));
  });

  test("killed mid-call under `report`, it has paid once and the model is told that the outcome is unknown", async () => {
    const { run, payments, restart } = await killedMidCall("report");
    restart();
    expect(await run.settled()).toMatchObject({ terminalState: "completed", toolCalls: [{ outcome: "unknown" }] });
    expect(payments).toHaveLength(1);
  });

  test("killed mid-call under `retry`, its Run queues and the next server gets the same call id", async () => {
    const { run, payments, restart } = await killedMidCall("retry");
    expect((await run.reaches("queued")).queuedReason).toContain("the tool refund");
    const second = restart();
    expect(await run.settled()).toMatchObject({ toolCalls: [{ outcome: "ok", starts: 2 }] });
    expect(payments.map(({ key }) => key)).toEqual([`${run.id}:1`, `${run.id}:1`]);
    expect(await second.kill("SIGTERM")).toEqual([0, null]);
  });

  test("killed mid-call under `ask`, it pays nothing more and a person gives the result", async () => {
    const { run, payments, restart } = await killedMidCall("ask");
    restart();
    const { waits } = await run.reaches("waiting");
    expect(waits).toMatchObject([{ kind: "crash" }]);
    await runnel.client.resume(run.id, { waitId: waits[0]!.id, payload: "It was paid." });
    expect(await run.settled()).toMatchObject({
      terminalState: "completed",
      toolCalls: [{ outcome: "ok", starts: 1 }],
    });
    expect(payments).toHaveLength(1);
  });
});
