import { expect, test, vi } from "vitest";
import { stringifyJson } from "../../core/json.js";
import { agent, session, tool } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { never, until } from "../harness/waiting.js";
import { officialServer } from "./a2a.js";
import { caller } from "./calling.js";
import { network, site } from "./site.js";

const SECRET = "planted-Zq81";
vi.stubEnv("PLANTED", SECRET);
const headers = { authorization: { secret: "key", prefix: "Bearer " } };

/** Every connection goes to the test's own server, whatever its card says. */
async function callerOf({ url, port }: { url: string; port: number }) {
  const secrets = [{ name: "key", env: "PLANTED", tenants: "all", hosts: [url] }] as const;
  const { call, ...rest } = await caller({ secrets, http: { ...network(port).http, allow: [url] } });
  const entry = { kind: "a2a", url, headers };
  return { ...rest, entry, call: (input: object | string, fields?: object) => call({ ...entry, ...fields }, input) };
}

test("the model answers the official server's question, and gets its artifact", async () => {
  await using server = await officialServer(({ parts: [{ text }] }) =>
    text === "Book a table."
      ? { state: "INPUT_REQUIRED", says: [{ text: "For how many?" }] }
      : { state: "COMPLETED", gives: [{ text: "Booked " }, { text: `for ${text}.` }, { data: { table: 7 } }] },
  );
  const { call } = await callerOf(server);
  const asked = await call({ message: "Book a table." });
  const { taskId, contextId } = asked.result;
  expect(asked.result).toEqual({ state: "input-required", text: "For how many?", taskId, contextId });
  const done = { state: "completed", text: "Booked for 4.", data: { table: 7 }, taskId, contextId };
  expect((await call({ message: "4", taskId })).result).toEqual(done);
  expect((await call({ taskId })).result).toEqual(done);
  expect(JSON.parse(server.calls("SendMessage")[0].body).params.message.messageId).toBe(asked.id);
  expect(new Set(server.seen.map(({ headers }) => headers.authorization))).toEqual(new Set([`Bearer ${SECRET}`]));
});

test("files come back as parts, a failure or a refusal as an error, and none holds the secret", async () => {
  await using server = await officialServer(({ parts: [{ text }] }) =>
    text === "draw"
      ? { state: "COMPLETED", gives: [{ text: SECRET }, { raw: "UE5H", mediaType: "image/png" }] }
      : { state: "FAILED", says: [{ text: `Bad key ${SECRET}.` }] },
  );
  const { call } = await callerOf(server);
  const ends = [
    await call({ message: "draw" }),
    await call({ message: "fail" }),
    await call({ message: "a", taskId: "b" }),
  ];
  expect(ends.map(({ outcome }) => outcome)).toEqual(["ok", "error", "error"]);
  expect(ends[0].result.$parts[1]).toEqual({ type: "image", mediaType: "image/png", data: "UE5H" });
  expect(ends[1].result).toContain("ended as failed. Bad key [redacted].");
  expect(ends[2].result).toMatch(/did not take the request.*not found/);
  expect(stringifyJson(ends)).not.toContain(SECRET);
  expect((await call('{"data": {"id": 9007199254740993123}}')).result).toContain("would round");
});

test("an interrupt or a time-out cancels the remote task", async () => {
  await using server = await officialServer(() => never);
  const { client, start, ended, entry, call } = await callerOf(server);
  const runId = await start(entry, { message: "Work." });
  await until(() => server.calls("SendMessage").length);
  await client.interrupt(runId);
  await ended(runId);
  await until(() => server.cancelled.length === 1);

  const { outcome, result } = await call({ message: "Work." }, { timeoutSeconds: 1.5 });
  expect([outcome, result]).toEqual(["unknown", expect.stringContaining("timeoutSeconds")]);
  await until(() => server.cancelled.length === 2);
  expect(result).toContain(server.cancelled[1]);
  expect(server.calls("SendMessage")).toHaveLength(2);
});

test.each([
  ["http://10.0.0.1/rpc", {}, "not a public address"],
  ["http://evil.test/rpc", headers, "may not be sent to http://evil.test"],
])("a card that leads to %s is not followed", async (endpoint, headers, words) => {
  await using server = await officialServer(() => never, endpoint);
  const { outcome, result } = await (await callerOf(server)).call({ message: "Hi." }, { headers });
  expect([outcome, result]).toEqual(["error", expect.stringContaining(words)]);
  expect(server.seen.map(({ method }) => method)).toEqual(["GET"]);
});

test("a lost message is not sent again, and a lost poll is", async () => {
  let polls = 0;
  await using server = await site(({ method, body }, response) => {
    const supportedInterfaces = [{ url: server.url, protocolBinding: "JSONRPC", protocolVersion: "1.0" }];
    if (method === "GET") return response.end(JSON.stringify({ supportedInterfaces }));
    if (body.includes("lose") || (body.includes("GetTask") && ++polls < 3)) return response.destroy();
    const task = (state: string) => `{"id":"t","status":{"state":"TASK_STATE_${state}"},
      "artifacts":[{"parts":[{"data":{"id":9007199254740993123}}]}]}`;
    const result = polls > 0 ? task("COMPLETED") : `{"task":${task("WORKING")}}`;
    response.end(`{"jsonrpc":"2.0","id":${JSON.parse(body).id},"result":${result}}`);
  });
  const { call } = await callerOf(server);
  expect((await call({ message: "lose" })).outcome).toBe("unknown");
  expect((await call({ message: "keep" })).result).toMatchObject({ data: { id: 9007199254740993123n } });
  expect(server.seen.filter(({ body }) => body.includes("SendMessage"))).toHaveLength(2);
});

test("one session calls an agent that another serves, and passes on its approval", async () => {
  const run = vi.fn(() => "Paid.");
  const pay = tool({ name: "pay", description: "Pays.", effect: "destructive", run });
  const model = new FakeModel([{ toolCalls: [{ name: "pay" }] }, { text: "It is paid." }]);
  await using bank = await session(model, { tools: [pay], a2a: { agents: ["teller"], port: 0 } });
  await bank.publish(agent("teller").model("fake").tools(pay).build(), { alias: "teller" });
  const { secret } = await bank.createKey({ name: "shop", tenant: "shop", permissions: ["read", "run", "approve"] });
  const url = bank.a2aUrl!;
  const { call } = await caller({ http: { allow: [url] }, secrets: { get: () => ({ value: secret, hosts: [url] }) } });
  const entry = { kind: "a2a", url: `${url}/a2a/teller`, headers };

  const { state, taskId, data } = (await call(entry, { message: "Pay." })).result;
  expect([state, run.mock.calls.length]).toEqual(["input-required", 0]);
  const { result } = await call(entry, { taskId, data: { waitId: data.waits[0].waitId, approved: true } });
  expect(result).toMatchObject({ state: "completed", text: "It is paid." });
  expect(run).toHaveBeenCalledOnce();
  await bank.close();
  await expect(fetch(url)).rejects.toThrow("fetch failed");
});

test("a session serves nothing unless told to, and nothing in the clear off loopback", async () => {
  await using plain = await session(new FakeModel());
  expect(plain.a2aUrl).toBeUndefined();
  await expect(session(new FakeModel(), { a2a: { agents: ["a"], host: "0.0.0.0" } })).rejects.toThrow("in the clear");
  await using server = await site();
  await expect(session(new FakeModel(), { a2a: { agents: ["a"], port: server.port } })).rejects.toThrow("is in use");
});
