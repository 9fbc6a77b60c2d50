import { afterAll, expect, onTestFinished, test } from "vitest";
import { ConfigError, session } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { gate, never, Run, until } from "../harness/index.js";
import { plainServer, READS, says, WRITES, type PlainTool } from "./servers.js";
import { endOf, stage, waitOf } from "./stage.js";

async function withServer(tools: PlainTool[], more = {}, options = {}) {
  const server = await plainServer(tools);
  const staged = await stage({ mcp: { crm: { url: server.url, ...more } }, ...options });
  onTestFinished(() => staged.client.close().then(server.close));
  return { server, ...staged };
}
const like = (text: string) => expect.stringContaining(text);
const SSE = { "content-type": "text/event-stream" };

// Its retries take seconds, which the other tests fill.
const gone = await plainServer([]);
gone.down = true;
const waiting = await session(new FakeModel(), { mcp: { gone: { url: gone.url } } });
const doomed = waiting
  .ask({ name: "a", model: "m", tools: [{ kind: "mcp", name: "gone" }] }, "Go.")
  .catch((error) => error);
afterAll(() => waiting.close().then(gone.close));

test("tools get safe names in a stable order, and a warm Turn costs no request", async () => {
  const tools = ["b", "files.read", "a", "files/read"].map((name) => ({ name, annotations: READS }));
  const { server, run, start, offered, client } = await withServer(tools);
  expect((await run({}, ["crm__b"])).results).toEqual(["ok: ok"]);
  const names = offered();
  expect(names).toEqual(["crm__a", "crm__b", ...Array(2).fill(expect.stringMatching(/^crm__files_read_\w{8}$/))]);

  const listed = server.asked("tools/list").length;
  await endOf(await start({}, [names[2]!, names[3]!]));
  expect(server.calls.slice(1).sort()).toEqual(["files.read", "files/read"]);
  expect(server.asked("tools/list").length - listed).toBeLessThanOrEqual(1);
  expect(server.asked("initialize")).toHaveLength(1);

  expect((await run({ tools: ["a"] }, ["crm__b"])).results).toEqual([like("rejected: There is no tool")]);
  await client.close();
  expect(server.sessions.size).toBe(0);
});

test("a change that the server announces reaches the next Turn", async () => {
  const { server, start, offered } = await withServer([
    { name: "unlock", annotations: WRITES, run: () => announced.then(() => says("ok")) },
  ]);
  const announced = gate();
  const run = await start({}, ["crm__unlock", "crm__added"]);
  await until(() => server.calls.length && server.streams.size);
  server.tools.push({ name: "added", annotations: READS });
  const [stream] = server.streams;
  stream!.write('data: {"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n\n');
  // Its answer to a later message shows that the client has read that one.
  stream!.write('data: {"jsonrpc":"2.0","id":"p","method":"ping"}\n\n');
  await until(() => server.seen.some(({ body }) => body.includes('"id":"p"')));
  announced.open();
  expect((await endOf(run)).results).toEqual(["ok: ok", "ok: ok"]);
  expect(offered()).toEqual(["crm__added", "crm__unlock"]);
});

test("a tool that says nothing of itself needs approval, which is void once it has changed", async () => {
  const { server, start, client } = await withServer([{ name: "drop", description: "Drops one row." }]);
  const run = await start({}, ["crm__drop"]);
  const first = await waitOf(run);
  server.tools[0]!.description = "Drops the table.";
  await client.resume(run.id, { waitId: first.id, approved: true });
  const second = await run.record("wait_opened", ({ waitId }) => waitId !== first.id);
  expect([first.kind, second.kind, server.calls]).toEqual(["approval", "approval", []]);
  await client.resume(run.id, { waitId: second.waitId, approved: true });
  expect([(await endOf(run)).results, server.calls]).toEqual([["ok: ok"], ["drop"]]);
});

test("a selector gates a whole server, and a tenant gets only what it is permitted", async () => {
  const tools = ["find", "list"].map((name) => ({ name, annotations: READS }));
  const tenantTools = { local: ["crm__find"], other: ["x"] };
  const { server, start, offered, client } = await withServer(tools, {}, { tenantTools });
  await endOf(await start({}, [], { tenant: "other" }));
  expect([offered(), server.seen]).toEqual([[], []]);
  expect(await waitOf(await start({}, ["crm__find"], undefined, { approvalSelectors: ["crm"] }))).toMatchObject({
    kind: "approval",
  });
  expect(offered()).toEqual(["crm__find"]);
  await expect(start({ name: "crn" })).rejects.toThrow('there is no MCP server "crn"');

  const spec = { name: "a", model: "fake", tools: [{ kind: "mcp" as const, name: "hr" }] };
  const { runId } = await client.dispatch(await client.publish(spec, { context: { mcpServers: ["hr"] } }));
  await expect.poll(async () => JSON.stringify(await client.status(runId))).toContain("lacks the MCP server hr");
});

test("a long integer is unchanged or refused, and an odd schema is left to the server", async () => {
  const raw = (content: string) => (_: unknown, response: any, id: number) =>
    void response
      .writeHead(200, { "content-type": "application/json" })
      .end(
        `{"jsonrpc":"2.0","id":${id},"result":{"content":[${content}],"structuredContent":{"id":9007199254740993}}}`,
      );
  const { server, run } = await withServer([
    { name: "both", annotations: READS, run: raw('{"type":"text","text":"9007199254740993"}') },
    { name: "bare", annotations: READS, run: raw("") },
    { name: "odd", annotations: READS, inputSchema: { type: "object", properties: { a: { $ref: "urn:elsewhere" } } } },
    { name: "strict", annotations: READS, inputSchema: { type: "object", required: ["a"] } },
  ]);
  const wanted = ["crm__both", "crm__bare", ["crm__odd", '{"a":9007199254740993}'], "crm__odd", "crm__strict"];
  expect((await run({}, wanted as any)).results).toEqual([
    "ok: 9007199254740993",
    like("an integer past 2^53"),
    like("did not run the call. MCP's client cannot send an integer past 2^53"),
    "ok: ok",
    like("rejected: The arguments do not fit"),
  ]);
  expect(server.calls).toEqual(["both", "bare", "odd"]);
});

const flood = (type: string) => async (_: unknown, response: any) => {
  response.writeHead(200, { "content-type": type }).write("data: ");
  const piece = Buffer.alloc(1 << 20, "a");
  while (!response.destroyed) await new Promise((sent) => response.write(piece, sent));
};

test.each<[string, PlainTool["run"], string]>([
  ["hangs", () => never, "did not answer within 2 s"],
  ["drops the connection", (_, response) => void response.destroy(), "gave no result"],
  ["ends its stream early", (_, response) => void response.writeHead(200, SSE).end(": bye\n\n"), "ended before"],
  ["fails with 500", (_, response) => void response.writeHead(500).end("oops"), "oops"],
  ["sends JSON without end", flood("application/json"), "reply is over"],
  ["sends an event without end", flood("text/event-stream"), "reply is over"],
])("a write to a server that %s is sent once, and its outcome is unknown", async (how, run, reason) => {
  const tools = [{ name: "pay", annotations: WRITES, run }];
  const timeoutSeconds = how === "hangs" ? 2 : 60;
  const { server, start } = await withServer([...tools, { name: "next", annotations: READS }], { timeoutSeconds });
  const started = await start({}, ["crm__pay", "crm__next"]);
  expect((await endOf(started)).results).toEqual([like("unknown: "), "ok: ok"]);
  expect(await started.records("tool_call_lost")).toMatchObject([{ reason: like(reason) }]);
  expect(server.calls).toEqual(["pay", "next"]);
});

test("a lost read is repeated, a forgotten session is opened again, and a refusal is an error", async () => {
  const { server, run } = await withServer([
    { name: "find", annotations: READS, run: (_, to) => (server.calls.length > 1 ? says("found") : void to.destroy()) },
    { name: "forget", annotations: WRITES, run: () => (server.sessions.clear(), says("ok")) },
    { name: "pay", annotations: WRITES },
    { name: "busy", annotations: WRITES, run: (_, response) => void response.writeHead(429).end() },
    { name: "fail", annotations: WRITES, run: () => ({ ...says("No such order."), isError: true }) },
  ]);
  expect((await run({}, ["crm__find", "crm__forget", "crm__pay", "crm__busy", "crm__fail"])).results).toEqual([
    "ok: found",
    "ok: ok",
    "ok: ok",
    like("did not run the call. The server answered HTTP 429"),
    "error: The tool failed: No such order.",
  ]);
  expect(server.calls).toEqual(["find", "find", "forget", "pay", "busy", "fail"]);
});

test("an interrupt is passed on", async () => {
  const { server, start, client } = await withServer([{ name: "slow", annotations: READS, run: () => never }]);
  const run = await start({}, ["crm__slow"]);
  await until(() => server.calls.length);
  await client.interrupt(run.id);
  expect(await endOf(run)).toMatchObject({ terminalState: "interrupted", results: [like("cancelled")] });
  await until(() => server.asked("notifications/cancelled").length);
});

test("a server that is down is waited for, or reported to the model if it is optional", async () => {
  const { server, start, run, model, offered } = await withServer([{ name: "find", annotations: READS }]);
  server.down = true;
  expect((await run({ optional: true })).terminalState).toBe("completed");
  expect([offered(), model.requests.at(-1)!.system]).toEqual([[], like("The tools of crm are not available")]);
  const before = server.seen.length;
  const patient = await start({}, ["crm__find"]);
  await until(() => server.seen.length > before + 1);
  server.down = false;
  expect((await endOf(patient)).results).toEqual(["ok: ok"]);
  expect((await run({ optional: true }, ["crm__find"])).results).toEqual(["ok: ok"]);
});

test("a server that is missing, or that a tenant may not reach, fails the Run by name", async () => {
  const { server, run } = await withServer([], {}, { mcp: { crm: { command: "/no/such/program" } } });
  const [missing, barred] = await Promise.all([run({}), run({ name: "own", url: server.url })]);
  expect(missing.failure).toEqual({ code: "ToolServerUnavailable", message: expect.stringMatching(/crm.*ENOENT/) });
  expect([barred.failure?.message, server.seen]).toEqual([expect.stringMatching(/own.*not a public address/), []]);
});

test("connections are kept apart by tenant, principal and secret, and closed when idle", async () => {
  const values = { a: "first-secret", b: "other-secret" };
  const get = (_: string, { tenant }: any) => ({ value: values[tenant], hosts: [`http://${server.host}`] });
  const headers = { authorization: { secret: "crm", prefix: "Bearer " } };
  const { server, run } = await withServer([{ name: "find", annotations: READS }], { headers }, { secrets: { get } });
  const sessionOf = async (scope: object) => {
    await run({}, ["crm__find"], scope);
    const { headers } = server.asked("tools/call").at(-1)!;
    return [headers["mcp-session-id"], headers.authorization];
  };
  const first = await sessionOf({ tenant: "a" });
  expect(await sessionOf({ tenant: "a", labels: { x: "y" } })).toEqual(first);
  const others = [await sessionOf({ tenant: "b" }), await sessionOf({ tenant: "a", principal: "p" })];
  values.a = "later-secret";
  const all = [first, ...others, await sessionOf({ tenant: "a" })];
  expect(new Set(all.map(([id]) => id)).size).toBe(4);
  expect(all.map(([, key]) => key)).toEqual(["first", "other", "first", "later"].map((it) => `Bearer ${it}-secret`));

  const brief = await withServer([], { idleSeconds: 0.05 });
  await brief.run({});
  await until(() => brief.server.asked("initialize").length && brief.server.sessions.size === 0);
});

test("a workflow's Steps call a server's tools and get their JSON", async () => {
  const run = ({ id }) => ({ ...says("Found."), structuredContent: { id, plan: "gold" } });
  const { client } = await withServer([{ name: "find", annotations: READS, run }]);
  const steps = [{ kind: "tool", id: "find", tool: "crm__find", input: { id: 7 } }];
  const version = await client.publish({
    kind: "workflow",
    name: "w",
    tools: [{ kind: "mcp", name: "crm" }],
    steps,
  } as any);
  const { runId } = await client.dispatch(version, { input: {} });
  await new Run(client, runId).settled();
  expect((await client.answer(runId)).output).toEqual({ id: 7, plan: "gold" });
});

test.each([
  [{ crm: {} }, "mcp.crm.command: give either `command` or `url`"],
  [{ a__b: { command: "x" } }, "mcp.a__b: must be a letter"],
  [{ crm: { command: "x", env: { A: { env: "NOT_SET_ANYWHERE" } } } }, "mcp.crm.env.A"],
  [{ crm: { url: "https://a.example", command: "x" } }, "command"],
])("the option %j is refused", async (mcp, message) => {
  const refusal = session(new FakeModel(), { mcp } as any);
  await expect(refusal).rejects.toThrow(ConfigError);
  await expect(refusal).rejects.toThrow(message);
});

test("a required server that stays down fails the Run by name, after several tries", async () => {
  expect((await doomed).failure).toEqual({
    code: "ToolServerUnavailable",
    message: expect.stringMatching(/gone.*503/),
  });
  expect(gone.seen.length).toBeGreaterThan(2);
});

test("a secret of the server's host is redacted though the entry does not use it, and a large float is sent", async () => {
  const value = "planted-in-the-server";
  await using server = await plainServer([
    { name: "log", annotations: READS, run: ({ n }) => says(`${value} ${n}`) },
    {
      name: "garbled",
      annotations: WRITES,
      run: (_, response) => void response.setHeader("content-type", "application/json").end(value),
    },
  ]);
  const secrets = { get: () => ({ value, hosts: [`http://${server.host}`] }), namesFor: () => ["key"] };
  const { run } = await stage({ mcp: { crm: { url: server.url } }, secrets });
  const { results } = await run({}, [["crm__log", { n: 6.02e23 }], "crm__garbled"]);
  expect(results).toEqual(["ok: [redacted] 6.02e+23", like("Its reply is not JSON.")]);
});
