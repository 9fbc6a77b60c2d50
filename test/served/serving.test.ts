import { describe, expect, test } from "vitest";
import { z } from "zod";
import { MIB } from "../../core/limits.js";
import { agent, CallLost, parts, session } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { calls, gate, sharedDeployment, TENANT, until, WIRINGS } from "../harness/index.js";
import { aborted, caller, counted, DONE, offered, rawServer, serve } from "./servers.js";

const outcomesOf = ({ toolCalls }) => toolCalls.map(({ outcome }) => outcome);

describe.each(WIRINGS)("served tools on %s", (wiring) => {
  const runnel = sharedDeployment(wiring, { config: { tenantTools: { narrowed: [], "*": ["*"] } } });
  const tenantClient = async (tenant: string) => {
    const key = await runnel.client.createKey({ tenant });
    return Object.assign(runnel.connect({ key: key.secret }), { keyId: key.id });
  };

  test("one Run mixes the tools of two servers with a code tool, and long integers are unchanged", async () => {
    const echo = counted((input) => input, { input: z.object({ id: z.coerce.bigint() }) });
    const broken = counted(() => Promise.reject(new Error("Out of stock.")));
    await Promise.all([serve(runnel.client, [echo]), serve(await tenantClient(TENANT), [broken])]);
    const turn = calls([echo.name, { id: 1234567890123456789n }], "write", broken.name, [echo.name, { id: "x" }]);
    const mixed = runnel.agent([turn, DONE], { tools: [echo.name, "write", broken.name] });
    const report = await mixed.run();
    expect(outcomesOf(report)).toEqual(["ok", "ok", "error", "rejected"]);
    expect(mixed.results.slice(0, 3)).toEqual([
      '{"id":1234567890123456789}',
      "ok",
      "Error: The tool failed: Out of stock.",
    ]);
    expect(echo.starts).toMatchObject([{ id: `${report.runId}:1`, runId: report.runId, scope: { tenant: TENANT } }]);
  });

  test("calls are spread over the servers within each one's capacity, and a Run with no place queues", async () => {
    const release = gate();
    const first = counted(() => release);
    const second = counted(() => release, { name: first.name });
    await serve(runnel.client, [first], { capacity: 2 });
    await serve(runnel.client, [second], { capacity: 4 });
    const busy = caller(runnel, first);
    const runs = await Promise.all([1, 2, 3].map(() => busy.dispatch()));
    await until(() => first.starts.length + second.starts.length === 3);
    expect([first.starts.length, second.starts.length]).toEqual([1, 2]);

    runs.push(...(await Promise.all([4, 5, 6].map(() => busy.dispatch()))));
    await until(() => first.starts.length + second.starts.length === 6);
    const extra = await busy.dispatch();
    await extra.record("attempt_ended");
    await until(async () => (await extra.status()).queuedReason === `Every server of the tool ${first.name} is full.`);
    expect([first.starts.length, second.starts.length]).toEqual([2, 4]);
    expect(await extra.records("tool_call_started")).toEqual([]);
    release.open();
    for (const run of [...runs, extra]) expect((await run.settled()).toolCalls).toMatchObject([{ starts: 1 }]);
  });

  test("a Run whose server goes away between Turns gives up its executor, says so, and goes on with the next", async () => {
    const lookup = counted();
    const server = await serve(runnel.client, [lookup]);
    const stall = gate();
    const slow = runnel.agent([{ ...calls(lookup.name), stall }, DONE], { tools: [lookup.name] });
    const run = await slow.dispatch();
    await until(() => slow.requests.length);
    await server.close();
    stall.open();
    await run.record("attempt_ended");
    for (const queued of [run, await slow.dispatch()])
      await until(async () => (await queued.status()).queuedReason?.includes(`lacks the tool ${lookup.name}`));
    await expect(runnel.client.publish(slow.spec)).rejects.toThrow(`there is no tool "${lookup.name}"`);
    await serve(runnel.client, [lookup]);
    expect((await run.settled()).toolCalls).toMatchObject([{ outcome: "ok", starts: 1 }]);
  });

  test("an interrupt cancels a read on its server, and lets a write finish", async () => {
    const release = gate<string>();
    const [read, write] = [counted((_, call) => aborted(call), { effect: "read" }), counted(() => release)];
    await serve(runnel.client, [read, write]);
    const runs = await Promise.all([read, write].map((one) => caller(runnel, one).dispatch()));
    await until(() => read.starts.length && write.starts.length);
    for (const { id } of runs.toReversed()) await runnel.client.interrupt(id);
    expect(outcomesOf(await runs[0]!.settled())).toEqual(["cancelled"]);
    expect([read, write].map(({ starts }) => starts[0]!.signal.aborted)).toEqual([true, false]);
    release.open("Written.");
    expect(await runs[1]!.settled()).toMatchObject({ terminalState: "interrupted", toolCalls: [{ outcome: "ok" }] });
  });

  test("closing lets a write finish, and hands a read to another server", async () => {
    const release = gate();
    const [read, write] = [counted((_, call) => aborted(call), { effect: "read" }), counted(() => release)];
    const server = await serve(runnel.client, [read, write]);
    const runs = await Promise.all([read, write].map((one) => caller(runnel, one).dispatch()));
    await until(() => read.starts.length && write.starts.length);
    let closed = false;
    void server.close().then(() => (closed = true));
    await serve(runnel.client, [counted(undefined, { name: read.name, effect: "read" })]);
    expect((await runs[0]!.settled()).toolCalls).toMatchObject([{ outcome: "ok", starts: 2 }]);
    expect(closed).toBe(false);
    release.open();
    expect((await runs[1]!.settled()).toolCalls).toMatchObject([{ outcome: "ok", starts: 1 }]);
    await server.closed;
  });

  test("tenants that serve one name get only their own, and none can take the operator's", async () => {
    const [north, south, west] = await Promise.all(["north", "south", "west"].map(tenantClient));
    const own = counted(() => "north");
    await serve(north!, [own]);
    await serve(south!, [counted(() => "south", { name: own.name })]);
    const shared = counted((_, { scope }) => scope.tenant);
    const operator = await serve(runnel.client, [shared]);
    const both = caller(runnel, own, shared);
    for (const [tenant, client] of Object.entries({ north, south })) {
      await client!.ask(both.spec, "Go.");
      expect(both.results).toEqual([tenant, tenant]);
    }
    await expect(west!.publish(both.spec)).rejects.toThrow(`there is no tool "${own.name}"`);

    await operator.close();
    for (const name of [shared.name, "write"]) {
      await expect(west!.serveTools([counted(undefined, { name })])).rejects.toMatchObject({
        name: "AccessDenied",
        message: expect.stringContaining(name),
      });
    }
  });

  test("a tenant's model is shown its own spelling of a schema that another tenant serves too", async () => {
    const spellings = { early: ["a", "b"], late: ["b", "a"] };
    for (const [tenant, keys] of Object.entries(spellings)) {
      const { secret: key } = await runnel.client.createKey({ tenant });
      const properties = Object.fromEntries(keys.map((name) => [name, {}]));
      const inputSchemaJson = JSON.stringify({ type: "object", properties });
      await rawServer(runnel.address, key, [offered({ name: "twin", inputSchemaJson })]).next("ready");
      const shown = runnel.agent([DONE], { tools: ["twin"] });
      const client = runnel.connect({ key });
      const { runId } = await client.ask(shown.spec, "Go.");
      expect(JSON.stringify(await client.records(runId))).toContain(inputSchemaJson);
    }
  });

  test.runIf(wiring === "one process")("a tenant's offers are capped, until a server leaves", async () => {
    const client = await tenantClient("wordy");
    const large = [counted(undefined, { description: "x".repeat(2 * MIB - 1024) })];
    const first = await serve(client, large);
    for (let count = 1; count < 32; count++) await serve(client, large);
    await expect(client.serveTools(large)).rejects.toThrow("over 64 MiB of tools");
    await first.close();
    await serve(client, large);
  });

  test("`tenantTools` narrows the operator's served tools, and not a tenant's own", async () => {
    const [own, operators] = [counted(), counted()];
    const narrowed = await tenantClient("narrowed");
    await Promise.all([serve(narrowed, [own]), serve(runnel.client, [operators])]);
    const both = caller(runnel, own, operators);
    await expect(narrowed.publish(both.spec)).rejects.toMatchObject({
      problems: [{ message: `this tenant is not permitted the tool "${operators.name}"` }],
    });
    const { runId } = await narrowed.ask(await narrowed.publish(both.spec, { context: {} }), "Go.");
    expect(outcomesOf(await narrowed.report(runId))).toEqual(["ok", "rejected"]);
  });

  test("a revoked key stops serving", async () => {
    const client = await tenantClient(TENANT);
    const lookup = counted();
    const server = await serve(client, [lookup]);
    const asker = caller(runnel, lookup);
    await asker.publish();
    await runnel.client.revokeKey(client.keyId);
    const run = await asker.dispatch();
    await expect(server.closed).rejects.toMatchObject({ name: "Unauthenticated" });
    await until(async () => (await run.status()).queuedReason?.includes(`the tool ${lookup.name}`));
    expect(lookup.starts).toEqual([]);
    // It may have been started before the gateway turned it back.
    await runnel.client.interrupt(run.id);
    expect((await run.settled()).toolCalls.filter(({ outcome, starts }) => outcome !== "cancelled" || starts)).toEqual(
      [],
    );
  });

  test("large arguments come in pieces under 4 MiB, and a result may go in pieces", async () => {
    const large = offered({ inputSchemaJson: '{"type":"object"}' });
    const server = rawServer(runnel.address, runnel.key, [large]);
    await server.next("ready");
    const text = "€😀".repeat(0.75 * MIB);
    const run = await runnel.agent([calls([large.name, { text }]), DONE], { tools: [large.name] }).dispatch();
    await until(() => server.all("call").at(-1)?.more === false);
    const pieces = server.all("call").map(({ argumentsJson }) => argumentsJson);
    expect(Math.max(...pieces.map((piece) => Buffer.byteLength(piece)))).toBeLessThan(3.1 * MIB);
    expect(JSON.parse(pieces.join("")).text === text).toBe(true);
    const { ticket } = server.all("call")[0];
    server.answer(ticket, "json", '{"id":123456789', true);
    server.answer(ticket, "json", "0123456789}");
    expect((await run.record("tool_call_finished")).result).toEqual({ id: 1234567890123456789n });
  });
});

describe("the stream", () => {
  test("a session serves content parts, a result of 32 MiB, and says when one is larger or lost", async () => {
    const image = { type: "image", mediaType: "image/png", data: "aGk=" } as const;
    const tools = [
      counted(() => parts(image)),
      counted(() => "x".repeat(32 * MIB)),
      counted(() => "x".repeat(32 * MIB + 1)),
      counted(() => Promise.reject(new CallLost("The bank timed out."))),
    ];
    const model = new FakeModel([{ toolCalls: tools.map(({ name }) => ({ name, arguments: {} })) }, DONE]);
    await using client = await session(model);
    await client.serveTools(tools);
    const spec = agent("all")
      .model("fake")
      .tools(...tools.map(({ name }) => name));
    const { toolCalls } = await client.report((await client.ask(spec, "Go.")).runId);
    expect(outcomesOf({ toolCalls })).toEqual(["ok", "ok", "error", "unknown"]);
    expect(toolCalls[0]!.result).toEqual({ $parts: [image] });
    expect(toolCalls[1]!.result).toHaveLength(32 * MIB);
    expect(toolCalls[2]!.result).toContain("over the limit of 32 MiB");
  });

  test("a wide workflow gets through a narrow server with one start for each call", async () => {
    let [open, most] = [0, 0];
    const narrow = counted(async () => {
      most = Math.max(most, ++open);
      await new Promise(setImmediate);
      open--;
    });
    await using client = await session(new FakeModel());
    await client.serveTools([narrow], { capacity: 2 });
    const steps = [
      {
        id: "each",
        kind: "foreach",
        items: { $ref: "input" },
        steps: [{ id: "one", kind: "tool", tool: narrow.name }],
      },
    ];
    const spec = JSON.stringify({ kind: "workflow", name: "wide", steps });
    const answers = await Promise.all([1, 2, 3].map(() => client.ask(spec, Array(30).fill(0))));
    expect([narrow.starts.length, most]).toEqual([90, 2]);
    const records = await client.records(answers[0]!.runId);
    expect(records.filter(({ type }) => type === "tool_call_started")).toHaveLength(30);
  });

  test("an approval is asked again when the tool's definition has changed", async () => {
    const before = counted(undefined, { effect: "destructive" });
    const after = counted(undefined, { effect: "destructive", name: before.name, description: "Another." });
    await using client = await session(new FakeModel([{ toolCalls: [{ name: before.name, arguments: {} }] }, DONE]));
    const server = await client.serveTools([before]);
    const { runId } = await client.dispatch(await client.publish(agent("pay").model("fake").tools(before.name)));
    const waitOf = () => until(async () => (await client.status(runId)).waits[0]?.id);
    const first = await waitOf();
    await server.close();
    await client.serveTools([after]);
    await client.resume(runId, { waitId: first, approved: true });
    expect(await waitOf()).not.toBe(first);
    expect([...before.starts, ...after.starts]).toEqual([]);
  });
});
