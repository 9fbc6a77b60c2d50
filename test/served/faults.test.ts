import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { MIB } from "../../core/limits.js";
import { connect } from "../../sdk/index.js";
import { calls, gate, sharedDeployment, until, WIRINGS } from "../harness/index.js";
import { CLI, freePort, Program } from "../harness/program.js";
import { caller, counted, DONE, offered, rawServer, serve } from "./servers.js";

describe.runIf(WIRINGS.includes("five processes"))("served tools under faults", () => {
  const runnel = sharedDeployment("five processes", { leaseSeconds: 3 });

  /** A write that is in flight until the test lets it go. */
  async function inFlight() {
    const release = gate<string>();
    const write = counted(() => release);
    await serve(runnel.client, [write]);
    const agent = caller(runnel, write);
    const run = await agent.dispatch();
    await until(() => write.starts.length);
    return { release, write, agent, run };
  }

  const ONCE = { terminalState: "completed", toolCalls: [{ outcome: "ok", starts: 1, result: "Written." }] };

  test.each(["scheduler", "log"] as const)("a result that comes while the %s is down is kept", async (service) => {
    const { release, write, run } = await inFlight();
    await runnel.programs[service].kill();
    release.open("Written.");
    await runnel.programs[service].start();
    expect(await run.settled()).toMatchObject(ONCE);
    expect(write.starts).toHaveLength(1);
  });

  test("a scheduler that has restarted still keeps the name of the operator's absent tool from tenants", async () => {
    const [absent, present] = [counted(), counted()];
    await (await serve(runnel.client, [absent])).close();
    await serve(runnel.client, [present]);
    await runnel.programs.scheduler.restart("SIGTERM");
    await caller(runnel, present).publish();
    const { secret } = await runnel.client.createKey({ tenant: "north" });
    await expect(runnel.connect({ key: secret }).serveTools([absent])).rejects.toMatchObject({ name: "AccessDenied" });
  });

  test("a gateway that gets SIGTERM sees its calls through, and its server moves to the next", async () => {
    const { release, write, agent, run } = await inFlight();
    const witness = rawServer(runnel.address, runnel.key, [offered()]);
    await witness.next("ready");
    const exited = runnel.programs.gateway.kill("SIGTERM");
    await witness.next("drain");
    await witness.next("drained");
    release.open("Written.");
    expect(await exited).toBe(0);
    await runnel.programs.gateway.start();
    expect(await run.settled()).toMatchObject(ONCE);
    expect(await agent.run()).toMatchObject(ONCE);
    expect(write.starts).toHaveLength(2);
  });

  test("a server that knows two gateways stays with the one that drains for as long as its call takes", async () => {
    const port = await freePort();
    const other = new Program([CLI, "serve", "gateway", "--port", String(port)], runnel.env);
    onTestFinished(async () => void (await other.kill()));
    await other.start();
    // Until the deployment's own gateway answers again, the server can only choose the other.
    runnel.programs.gateway.freeze();
    const release = gate<string>();
    const write = counted(() => release);
    const client = connect(`${runnel.address},127.0.0.1:${port}`, { key: runnel.key });
    onTestFinished(() => client.close());
    await client.serveTools([write]).finally(() => runnel.programs.gateway.thaw());
    const run = await caller(runnel, write).dispatch();
    await until(() => write.starts.length);
    const exited = other.kill("SIGTERM");
    const second = await caller(runnel, write).dispatch();
    // A Client takes its other calls from a gateway that has not been serving for this long.
    await Promise.all([sleep(3500), until(() => write.starts.length === 2)]);
    release.open("Written.");
    expect(await exited).toBe(0);
    for (const each of [run, second]) expect(await each.settled()).toMatchObject(ONCE);
  });

  test("a call that waits at a frozen gateway is given up, and is not delivered when the gateway wakes", async () => {
    const write = counted();
    await serve(runnel.client, [write]);
    const stall = gate();
    const agent = runnel.agent([{ ...calls(write.name), stall }, DONE], { tools: [write.name] });
    const run = await agent.dispatch();
    await until(() => agent.requests.length);
    // Its server has to reconnect after the freeze, and until then no Spec can name its tool.
    const later = caller(runnel, write);
    await later.publish();
    runnel.programs.gateway.freeze();
    stall.open();
    await until(() => agent.requests.length === 2);
    runnel.programs.gateway.thaw();
    expect((await run.settled()).toolCalls).toMatchObject([{ outcome: "unknown" }]);
    await later.run();
    expect(write.starts.filter(({ runId }) => runId === run.id)).toEqual([]);
  });

  test.each([
    ["no tools", [], "tools: must not be empty"],
    ["a bad name", [{ name: "no good" }], 'Tool "no good": name: must be a letter'],
    ["a built-in name", [{ name: "sleep" }], "is that of a built-in tool"],
    ["no description", [{ description: " " }], "description: is required"],
    ["a name twice", [{ name: "twice" }, { name: "twice" }], 'Tool "twice" is offered twice'],
    ["a schema that is not JSON", [{ inputSchemaJson: "{" }], "is not valid JSON"],
    ["a schema of a list", [{ inputSchemaJson: '{"type":"array"}' }], 'must have "type": "object"'],
    ["a misspelt keyword", [{ inputSchemaJson: '{"type":"object","requird":[]}' }], "requird is not a known"],
    ["too much text", [{ description: "x".repeat(3 * MIB) }], "over the limit of 2 MiB"],
  ])("an offer with %s is refused by name", async (_, tools, message) => {
    expect((await rawServer(runnel.address, runnel.key, tools.map(offered)).ended)?.message).toContain(message);
  });

  test("a result that is not JSON is an error, and a stream that breaks the protocol is ended", async () => {
    const unopened = rawServer(runnel.address, runnel.key);
    unopened.answer(1, "text", "");
    expect((await unopened.ended)?.message).toContain("first message is its offer");

    const write = offered();
    const server = rawServer(runnel.address, runnel.key, [write]);
    await server.next("ready");
    const run = await caller(runnel, write, write).dispatch();
    server.answer((await server.next("call")).ticket, "json", "NaN");
    server.answer((await server.next("call", 1)).ticket + 1, "text", "");
    expect((await server.ended)?.message).toContain("which no open call has");
    expect((await run.settled()).toolCalls).toMatchObject([
      { outcome: "error", result: expect.stringContaining("not valid JSON") },
      { outcome: "unknown" },
    ]);
  });
});
