import { describe, expect, test } from "vitest";
import { assistant, result, saying, sending, serve, user } from "./calling.js";
import { responsesEvents } from "./streams.js";

const gpt = (handler = saying(), options = {}) => serve(handler, options, "openai");
const find = { id: "call_1", name: "find", arguments: '{ "id": 1.50 }' };
const itemIn = (events, type) => events.at(-1).response.output.find((item) => item.type === type);

/** What the next request holds of the reply that these events make. */
async function replayOf(events, request = {}) {
  const { call, requests } = await gpt(sending(events));
  await call({ ...request, messages: [user(), assistant(await call()), result(find.id)] });
  return requests[1].body.input.slice(1, -1);
}

describe("a request", () => {
  test("stores nothing, and keeps tools loose", async () => {
    const { call, requests } = await gpt(saying(), { apiKey: "sk-1", reasoningSummary: "auto" });
    const parameters = { type: "object", properties: { a: {} } };
    const tools = [{ name: "find", description: "Finds.", inputSchemaJson: JSON.stringify(parameters) }];
    await call({ system: "Be brief.", tools, settings: { reasoningEffort: "low", maxOutputTokens: 99 } });
    expect(requests[0]).toMatchObject({ path: "/v1/responses", headers: { authorization: "Bearer sk-1" } });
    expect(requests[0].body).toEqual({
      model: "m",
      stream: true,
      store: false,
      include: ["reasoning.encrypted_content"],
      max_output_tokens: 99,
      reasoning: { effort: "low", summary: "auto" },
      instructions: "Be brief.",
      tools: [{ type: "function", name: "find", description: "Finds.", parameters, strict: false }],
      input: [{ role: "user", content: "hi" }],
    });
  });

  const events = () => responsesEvents({ thinking: "Hm.", signature: "ENC", text: ["Look."], calls: [find] });
  const call = { type: "function_call", call_id: find.id, name: "find", arguments: find.arguments };

  test("sends reasoning back with the items after it, and a message with its phase", async () => {
    const sent = events();
    itemIn(sent, "message").phase = "commentary";
    expect(await replayOf(sent)).toMatchObject([
      { type: "reasoning", id: "rs_1", encrypted_content: "ENC", summary: [{ text: "Hm." }] },
      { type: "message", id: "msg_1", phase: "commentary", content: [{ type: "output_text", text: "Look." }] },
      { ...call, id: "fc_call_1" },
    ]);
  });

  test("has no reasoning and no item ids for another model, or when the reasoning came without its content", async () => {
    const bare = [{ role: "assistant", content: "Look." }, call];
    expect(await replayOf(events(), { model: "other" })).toEqual(bare);
    const sent = events();
    itemIn(sent, "reasoning").encrypted_content = null;
    expect(await replayOf(sent)).toEqual(bare);
  });

  test("has no reasoning that nothing followed", async () => {
    expect(await replayOf(responsesEvents({ thinking: "Hm." }, "max_output_tokens"))).toEqual([]);
  });
});

describe("a reply", () => {
  const events = responsesEvents({ text: ["a"], calls: [find] });
  const failed = (error) => ({ type: "response.failed", response: { error } });

  test.each([
    ["max_output_tokens", "length"],
    ["content_filter", "refusal"],
  ])("that is incomplete for %s is %s", async (reason, finishReason) => {
    const { call } = await gpt(sending(responsesEvents({ calls: [find] }, reason)));
    expect(await call()).toMatchObject({ finishReason, rawFinishReason: reason });
  });

  test.each([
    ["is cut", events.slice(0, -1), "bad_stream"],
    ["leaves a call open", [...events.slice(0, -2), { type: "response.completed", response: {} }], "bad_stream"],
    ["ran out of time", responsesEvents({ text: ["a"] }, "reasoning_deadline_exceeded"), "unavailable"],
    ["fails without a word", [failed(null)], "unavailable"],
    ["fails over its prompt", [failed({ code: "invalid_prompt", message: "No." })], "bad_request"],
    ["overflows", [failed({ code: "context_length_exceeded", message: "Too much." })], "context_overflow"],
    ["has a flat error", [{ type: "error", code: "rate_limit_exceeded", message: "Wait." }], "rate_limited"],
    ["has a nested error", [{ type: "error", error: { code: "context_length_exceeded" } }], "context_overflow"],
  ])("that %s fails", async (_, sent, kind) => {
    expect(await (await gpt(sending(sent))).failure()).toMatchObject({ kind });
  });

  test("that is over a whole minute's tokens is an overflow, as no wait cures it", async () => {
    const error = { code: "rate_limit_exceeded", message: "Request too large for m on tokens per min (TPM)." };
    expect(await (await gpt((_, reply) => reply.fail(429, { error }))).failure()).toMatchObject({
      kind: "context_overflow",
    });
  });

  test("may come whole, with several messages and a refusal", async () => {
    const output = [
      { type: "output_text", text: "Hm." },
      { type: "refusal", refusal: "No." },
    ].map((part) => ({ type: "message", content: [part] }));
    const { call, deltas } = await gpt((_, reply) => reply.fail(200, { status: "completed", output }));
    expect(await call()).toMatchObject({ text: "Hm.\n\nNo.", finishReason: "refusal", usage: undefined });
    expect(deltas).toEqual([{ text: "Hm." }, { text: "\n\nNo." }]);
  });
});
