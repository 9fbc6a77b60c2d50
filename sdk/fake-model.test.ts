import { expect, test, vi } from "vitest";
import { ModelError } from "../core/model.js";
import { FakeModel } from "./fake-model.js";

const user = { role: "user", content: "12345678" };
const asks = (...ids) => ({
  role: "assistant",
  content: "",
  toolCalls: ids.map((id) => ({ id, name: "t", arguments: "{}" })),
  reasoning: "",
  providerState: "",
});
const result = (toolCallId) => ({ role: "tool", content: "", toolCallId, name: "t", isError: false });

function start(model, messages = [user]) {
  const controller = new AbortController();
  const deltas = [];
  const reply = model.call(
    { model: "fake", settings: {}, system: "", tools: [], messages },
    { runId: "r", scope: {}, signal: controller.signal, onDelta: (delta) => deltas.push(delta) },
  );
  return { reply, deltas, controller };
}

test("listed turns are used up in order, and running out is not retried", async () => {
  const model = new FakeModel([{ text: "one" }]).turn({ text: "two" });
  expect((await start(model).reply).text).toBe("one");
  expect((await start(model).reply).text).toBe("two");
  await expect(start(model).reply).rejects.toMatchObject({
    retryable: false,
    message: expect.stringContaining("no turn left"),
  });
  expect(model.requests).toHaveLength(3);
});

test("a function sees the request, which is kept as it was", async () => {
  const model = new FakeModel(async (request, call) => ({ text: `${call.runId}:${request.messages.length}` }));
  const messages = [user];
  expect((await start(model, messages).reply).text).toBe("r:1");
  messages.push(user);
  expect(model.requests[0].messages).toEqual([user]);
});

test("a turn becomes deltas and a reply", async () => {
  const toolCalls = [
    { name: "a", arguments: { n: 1234567890123456789n } },
    { id: "", name: "b", arguments: '{"cut' },
    { name: "c" },
  ];
  const turn = { text: ["he", "llo"], reasoning: "hmm", providerState: "sig", toolCalls, finishReason: "length" };
  const { reply, deltas } = start(new FakeModel([turn]));
  expect(await reply).toEqual({
    text: "hello",
    reasoning: "hmm",
    providerState: "sig",
    finishReason: "length",
    toolCalls: [
      { id: "call_1_0", name: "a", arguments: '{"n":1234567890123456789}' },
      { id: "", name: "b", arguments: '{"cut' },
      { id: "call_1_2", name: "c", arguments: "{}" },
    ],
    usage: { input: 2, cacheRead: 0, cacheWrite: 0, output: 11, reasoning: 1 },
  });
  expect(deltas).toEqual([{ reasoning: "hmm" }, { text: "he" }, { text: "llo" }, {}, {}, {}]);
});

test("usage can be given in part or withheld", async () => {
  const model = new FakeModel([{ text: "a", usage: { cacheRead: 7 } }, { usage: null }]);
  expect((await start(model).reply).usage).toEqual({ input: 0, cacheRead: 7, cacheWrite: 0, output: 0, reasoning: 0 });
  expect((await start(model).reply).usage).toBeUndefined();
});

test.each([
  [{ cut: true }, { kind: "bad_stream", retryable: true, usage: undefined }],
  [
    { error: { kind: "rate_limited", retryAfterMs: 5 }, usage: { input: 3 } },
    { retryAfterMs: 5, usage: { input: 3 } },
  ],
  [{ error: new ModelError("quota", "spent") }, { kind: "quota", message: "spent" }],
])("%j fails after its deltas", async (turn, error) => {
  const { reply, deltas } = start(new FakeModel([{ text: "par", ...turn }]));
  await expect(reply).rejects.toMatchObject(error);
  expect(deltas).toEqual([{ text: "par" }]);
});

test.each([
  ["a stall", [{ text: "a", stall: true }], 1],
  ["a stall on a promise", [{ text: "a", stall: new Promise(() => {}) }], 1],
  ["a delay", [{ text: ["a", "b"], delayMs: 60_000 }], 1],
  ["a function that hangs", () => new Promise(() => {}), 0],
])("an abort ends %s", async (_, script, count) => {
  const { reply, deltas, controller } = start(new FakeModel(script));
  await vi.waitFor(() => expect(deltas).toHaveLength(count));
  controller.abort(new Error("stop"));
  await expect(reply).rejects.toThrow("stop");
  expect(deltas).toHaveLength(count);
});

test("a stall ends when its promise resolves", async () => {
  let release;
  const { reply } = start(new FakeModel([{ text: "a", stall: new Promise((resolve) => (release = resolve)) }]));
  expect(await Promise.race([reply, new Promise((resolve) => setImmediate(resolve, "stalled"))])).toBe("stalled");
  release();
  expect((await reply).text).toBe("a");
});

test.each([
  ["a call with no result", [user, asks("a", "b"), result("a")]],
  ["a message before the result", [user, asks("a"), user, result("a")]],
  ["a result with no call", [user, result("a")]],
  ["two results for a call", [user, asks("a"), result("a"), result("a")]],
  ["a repeated id", [user, asks("a", "a"), result("a"), result("a")]],
  ["an empty id", [user, asks(""), result("")]],
])("%s is refused and uses no turn", async (_, messages) => {
  const model = new FakeModel([{ text: "ok" }]);
  await expect(start(model, messages).reply).rejects.toMatchObject({ kind: "bad_request" });
  expect((await start(model, [user, asks("a", "b"), result("b"), result("a"), user]).reply).text).toBe("ok");
});
