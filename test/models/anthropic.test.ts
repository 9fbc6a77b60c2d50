import { describe, expect, test } from "vitest";
import { assistant, result, saying, sending, serve, user } from "./calling.js";
import { messagesEvents } from "./streams.js";

const claude = (handler = saying(), options = {}) => serve(handler, options, "anthropic");
const find = { id: "toolu_1", name: "find", arguments: '{"id":9007199254740993}' };
const tools = [{ name: "find", description: "Finds.", inputSchemaJson: '{"type":"object","properties":{}}' }];
const typesIn = ({ content }) => content.map(({ type }) => type);

describe("a request", () => {
  test("carries the key, the version and a cap, and no setting that was not set", async () => {
    const { call, requests } = await claude(saying(), { apiKey: "sk-ant-1", cache: "none" });
    await call({ model: "claude-opus-5" });
    expect(requests[0]).toMatchObject({
      path: "/v1/messages",
      headers: { "x-api-key": "sk-ant-1", "anthropic-version": "2023-06-01" },
    });
    expect(requests[0].body).toEqual({
      model: "claude-opus-5",
      stream: true,
      max_tokens: 32_000,
      messages: [{ role: "user", content: [{ type: "text", text: "hi" }] }],
    });
  });

  test("has cache breakpoints after the prompt, where the last request ended, and at its end", async () => {
    const { call, requests } = await claude(saying(), { cache: "1h" });
    const turn = (n) => {
      const toolCalls = Array.from({ length: 30 }, (_, i) => ({ ...find, id: `c${n}_${i}` }));
      return [assistant({ toolCalls }), ...toolCalls.map(({ id }) => result(id))];
    };
    await call({ system: "Be brief.", tools, messages: [user(), ...turn(1)] });
    await call({ system: "Be brief.", tools, messages: [user(), ...turn(1), ...turn(2)] });
    const [first, second] = requests.map(({ body }) => body);
    const cache_control = { type: "ephemeral", ttl: "1h" };
    expect(requests[1].text.match(/cache_control/g)).toHaveLength(3);
    expect([second.system[0], second.messages[2].content[29], second.messages[4].content[29]]).toMatchObject(
      Array(3).fill({ cache_control }),
    );
    expect(second.messages.slice(1, 3)).toEqual(first.messages.slice(1));
  });

  test("sends blocks back as they came, and stores their text once", async () => {
    const events = messagesEvents({ thinking: " Hm. \n", signature: "S1", text: ["Look."], calls: [find] });
    const others = [
      { type: "redacted_thinking", data: "R" },
      { type: "server_tool_use", id: "s", name: "search", input: {} },
    ];
    events.splice(
      -2,
      0,
      ...others.map((content_block, i) => ({ type: "content_block_start", index: 9 + i, content_block })),
    );
    const { call, requests } = await claude(sending(events));
    const reply = await call({ tools });
    expect(reply.toolCalls).toEqual([find]);
    expect(reply.providerState).not.toMatch(/Hm|Look/);
    await call({ tools, messages: [user(), assistant(reply), result(find.id, "no", true)] });
    expect(requests[1].body.messages.slice(1)).toMatchObject([
      {
        content: [
          { type: "thinking", thinking: " Hm. \n", signature: "S1" },
          { text: "Look." },
          { id: find.id },
          ...others,
        ],
      },
      { content: [{ type: "tool_result", tool_use_id: find.id, is_error: true }] },
    ]);
    expect(requests[1].text).toContain(`"input":${find.arguments}`);
  });

  test.each([
    ["another model", { model: "other" }],
    ["another system prompt", { system: "New." }],
    ["other tools", { tools }],
    ["a summary in place of the start", { first: "A summary." }],
    ["an edited message", { text: "Edited." }],
  ])("leaves signed thinking out after %s", async (_, { first, text = "ok", ...changed }) => {
    const { call, requests } = await claude(saying({ thinking: "Hm.", text: ["ok"] }));
    const reply = await call();
    await call({ ...changed, messages: [user(first), assistant({ ...reply, text }), user()] });
    expect(requests[1].body.messages[1].content).toEqual([{ type: "text", text }]);
  });

  test.each([
    [
      "claude-opus-5",
      { reasoningEffort: "high" },
      { thinking: { type: "adaptive" }, output_config: { effort: "high" } },
    ],
    ["claude-sonnet-4-6", { reasoningEffort: "minimal" }, { output_config: { effort: "low" } }],
    [
      "claude-haiku-4-5-20251001",
      { reasoningEffort: "medium" },
      { thinking: { type: "enabled", budget_tokens: 8192 } },
    ],
    [
      "claude-sonnet-4-20250514",
      { reasoningEffort: "high", maxOutputTokens: 4000 },
      { thinking: { budget_tokens: 3000 } },
    ],
    ["claude-opus-5", { reasoningEffort: "none" }, { thinking: { type: "disabled" } }],
    ["claude-3-haiku-20240307", { stop: ["x"], topP: 1 }, { max_tokens: 4096, stop_sequences: ["x"], top_p: 1 }],
  ])("for %s with %j", async (model, settings, expected) => {
    const { call, requests } = await claude();
    await call({ model, settings });
    expect(requests[0].body).toMatchObject(expected);
  });

  test("asks for no thinking budget amid calls that another model began", async () => {
    const { call, requests } = await claude();
    const messages = [user(), assistant({ toolCalls: [find] }), result(find.id)];
    const request = { model: "claude-haiku-4-5", settings: { reasoningEffort: "low" }, tools };
    await call({ ...request, messages });
    await call({ ...request, messages: [...messages, assistant({ text: "ok" }), user()] });
    expect(requests.map(({ body }) => body.thinking?.type)).toEqual([undefined, "enabled"]);
  });

  test("declares the tools of its history when it has none, and forbids their use", async () => {
    const { call, requests } = await claude();
    await call({ messages: [user(), assistant({ toolCalls: [find] }), result(find.id), user("Sum up.")] });
    expect(requests[0].body).toMatchObject({ tools: [{ name: "find" }], tool_choice: { type: "none" } });
    expect(typesIn(requests[0].body.messages[2])).toEqual(["tool_result", "text"]);
  });
});

describe("a reply", () => {
  const events = messagesEvents({ text: ["a", "b"] });

  test.each([
    ["max_tokens", "length"],
    ["model_context_window_exceeded", "length"],
    ["refusal", "refusal"],
    ["stop_sequence", "stop"],
  ])("that stops for %s is %s", async (reason, finishReason) => {
    const { call } = await claude(sending(messagesEvents({ text: ["a"] }, reason)));
    expect(await call()).toMatchObject({ finishReason, rawFinishReason: reason });
  });

  test.each([
    ["ends before message_stop", events.slice(0, -1), "bad_stream"],
    ["splices two messages", events.toSpliced(4, 0, { type: "message_start", message: { id: "msg_2" } }), "bad_stream"],
    ["lost a block's start", events.toSpliced(2, 1), "bad_stream"],
    [
      "is overloaded midway",
      [...events.slice(0, 4), { type: "error", error: { type: "overloaded_error" } }],
      "unavailable",
    ],
    ["failed its schema", messagesEvents({ calls: [find] }, "schema_enforcement_failed"), "unavailable"],
    ["is paused", messagesEvents({ text: ["a"] }, "pause_turn"), "unavailable"],
    ["is empty", messagesEvents({}), "bad_stream"],
  ])("that %s is retried, and keeps its usage", async (_, sent, kind) => {
    const { failure } = await claude(sending(sent));
    expect(await failure()).toMatchObject({ kind, retryable: true, usage: { input: 10 } });
  });

  test("may repeat its start, and a ping is no progress", async () => {
    const { call, deltas } = await claude(
      sending(events.toSpliced(4, 0, events[0], { type: "ping" }, { type: "new" })),
    );
    expect(await call()).toMatchObject({ text: "ab" });
    expect(deltas).toEqual([{}, { text: "a" }, { text: "b" }]);
  });

  test("takes revised counts, and tells writes of an hour apart", async () => {
    const sent = structuredClone(events);
    Object.assign(sent[0].message.usage, {
      cache_creation_input_tokens: 30,
      cache_creation: { ephemeral_1h_input_tokens: 20 },
    });
    Object.assign(sent.at(-2).usage, { input_tokens: 12, cache_creation_input_tokens: 50 });
    const { call } = await claude(sending(sent), { cache: "1h" });
    expect((await call()).usage).toMatchObject({ input: 12, cacheWrite: 50, cacheWrite1h: 40, output: 5 });
  });

  test("may come whole", async () => {
    const body = `{"content":[{"type":"tool_use","id":"toolu_1","name":"find","input":${find.arguments}}],"stop_reason":"tool_use"}`;
    const { call } = await claude((_, reply) => reply.fail(200, body));
    expect(await call()).toMatchObject({ toolCalls: [find], usage: undefined });
  });
});

test.each([
  [400, { message: "prompt is too long: 210000 tokens > 200000 maximum" }, "context_overflow"],
  [400, { message: "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000" }, "context_overflow"],
  [413, { type: "request_too_large" }, "context_overflow"],
  [400, { message: "You have reached your specified API usage limits." }, "quota"],
  [429, { details: { error_code: "enforced_spend_limit_reached" } }, "quota"],
  [429, { type: "rate_limit_error" }, "rate_limited"],
  [529, { type: "overloaded_error" }, "unavailable"],
  [401, { message: "invalid x-api-key sk-ant-planted" }, "unauthorized"],
])("a %i with %j is %s", async (status, error, kind) => {
  const { failure } = await claude((_, reply) => reply.fail(status, { type: "error", error }), {
    apiKey: "sk-ant-planted",
  });
  expect(await failure()).toMatchObject({ kind, message: expect.not.stringContaining("planted") });
});
