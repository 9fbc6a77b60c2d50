import { describe, expect, test } from "vitest";
import { ConfigError } from "../../core/errors.js";
import { dialectAt } from "../../services/executor/models/chat-dialect.js";
import { openaiCompatible } from "../../services/executor/models/openai-compatible.js";
import { assistant, result, serve, user } from "./calling.js";

const ok = (_, reply) => reply.text("ok").finish();
const calls = (...ids) => assistant({ toolCalls: ids.map((id) => ({ id, name: "f", arguments: "{}" })) });

async function bodyOf(request, options?) {
  const { call, requests } = await serve(ok, options);
  await call(request);
  return requests[0].body;
}

test("a request holds what was set and nothing else, in the same bytes each time", async () => {
  const { call, requests } = await serve(ok, { apiKey: " key\n", headers: { "X-Title": "shop" } });
  const schema = '{"type":"object","properties":{"n":{"const":1234567890123456789}}}';
  const request = {
    system: "Be brief.",
    settings: { temperature: 0, topP: 0.5, maxOutputTokens: 9, stop: ["x"], seed: 1, reasoningEffort: "low" },
    tools: [{ name: "f", description: 'A "tool".', inputSchemaJson: schema }],
    messages: [user(), calls("a"), result("a", "no such order", true), assistant({ reasoning: "cut short" }), user()],
  };
  await call(request);
  await call(structuredClone(request));
  await call();

  expect(requests[0]).toMatchObject({
    path: "/v1/chat/completions",
    headers: { authorization: "Bearer key", "x-title": "shop", "content-type": "application/json" },
  });
  expect(requests[0].text).toContain(schema);
  expect(requests[1].text).toBe(requests[0].text);
  const least = { model: "m", stream: true, stream_options: { include_usage: true } };
  expect(requests[2].body).toEqual({ ...least, messages: [user()] });
  expect(requests[0].body).toEqual({
    ...least,
    ...{ temperature: 0, top_p: 0.5, max_tokens: 9, stop: ["x"], seed: 1, reasoning_effort: "low" },
    tools: [{ type: "function", function: { name: "f", description: 'A "tool".', parameters: JSON.parse(schema) } }],
    messages: [
      { role: "system", content: "Be brief." },
      user(),
      {
        role: "assistant",
        content: null,
        tool_calls: [{ id: "a", type: "function", function: { name: "f", arguments: "{}" } }],
      },
      { role: "tool", tool_call_id: "a", content: "Error: no such order" },
      user(),
    ],
  });
});

test("a broken call is replayed in a form that servers accept, and a good one untouched", async () => {
  const toolCalls = [
    { id: "a", name: "made.up", arguments: '{"x' },
    { id: "b", name: "", arguments: "[1]" },
    { id: "c", name: "f", arguments: '{ "n": 1234567890123456789 }' },
  ];
  const { messages } = await bodyOf({ messages: [assistant({ toolCalls })] });
  expect(messages[0].tool_calls.map((call) => call.function)).toEqual([
    { name: "made_up", arguments: "{}" },
    { name: "unnamed", arguments: "{}" },
    { name: "f", arguments: '{ "n": 1234567890123456789 }' },
  ]);
});

describe("dialects", () => {
  const long = "x".repeat(41);
  const request = {
    settings: { maxOutputTokens: 9, seed: 1 },
    messages: [calls(long, "abcDEF123"), result(long), result("abcDEF123"), user()],
  };

  test("are chosen by host", () => {
    const hosts = ["api.openai.com", "x.openai.azure.com", "api.mistral.ai", "api.deepseek.com", "notmistral.ai"];
    expect(hosts.map(dialectAt)).toEqual(["openai", "openai", "mistral", "deepseek", "generic"]);
  });

  test("openai", async () => {
    const { messages, ...body } = await bodyOf(request, { dialect: "openai" });
    expect([body.max_completion_tokens, body.max_tokens]).toEqual([9, undefined]);
    expect(messages[0].tool_calls[0].id).toHaveLength(40);
    expect(messages[1].tool_call_id).toBe(messages[0].tool_calls[0].id);
  });

  test("mistral", async () => {
    const { messages, ...body } = await bodyOf(request, { dialect: "mistral" });
    expect(body).toEqual({ model: "m", stream: true, max_tokens: 9, random_seed: 1 });
    const ids = messages[0].tool_calls.map(({ id }) => id);
    expect(ids).toEqual([expect.stringMatching(/^[A-Za-z0-9]{9}$/), "abcDEF123"]);
    expect(messages.slice(1).map((it) => it.tool_call_id ?? it.role)).toEqual([...ids, "assistant", "user"]);
  });

  test("deepseek", async () => {
    expect((await bodyOf(request, { dialect: "deepseek" })).messages[0].reasoning_content).toBe("");
  });

  test("gemini marks only another model's calls as unsigned", async () => {
    const { call, requests } = await serve((_, reply) => reply.toolCall("f").finish(), { dialect: "gemini" });
    await call({ messages: [calls("a", "b"), assistant(await call())] });
    expect(requests[1].body.messages.flatMap((it) => it.tool_calls.map((call) => call.extra_content))).toEqual([
      { google: { thought_signature: "skip_thought_signature_validator" } },
      undefined,
      undefined,
    ]);
  });
});

describe("reasoning", () => {
  const detail = (fields) => ({ reasoning_details: [{ type: "reasoning.text", index: 0, ...fields }] });
  const secret = (data) => ({ type: "reasoning.encrypted", index: 0, data });
  const thinking = (text) => ({ type: "thinking", thinking: [{ type: "text", text }] });
  const plain = { role: "assistant", content: "ok" };

  test.each([
    ["reasoning_content", [{ reasoning_content: "a" }, { reasoning_content: "b" }], { reasoning_content: "ab" }],
    ["reasoning", [{ reasoning: "a" }, { reasoning: "b", reasoning_content: null }], { reasoning: "ab" }],
    [
      "content parts",
      [{ content: [thinking("a")] }, { content: [thinking("b")] }],
      { content: [thinking("ab"), { type: "text", text: "ok" }] },
    ],
    [
      "reasoning_details",
      [
        { reasoning: "a", ...detail({ text: "a", signature: "" }) },
        { reasoning: "b", ...detail({ text: "b" }) },
        detail({ signature: "sig" }),
        { reasoning_details: [secret("1"), secret("2")] },
      ],
      {
        reasoning_details: [
          { type: "reasoning.text", index: 0, text: "ab", signature: "sig" },
          secret("1"),
          secret("2"),
        ],
      },
    ],
  ])("in %s goes back the same way, to its origin alone", async (_, deltas, back) => {
    const { call, requests } = await serve((_, reply) =>
      deltas
        .reduce((it, delta) => it.delta(delta), reply)
        .text("ok")
        .finish(),
    );
    const reply = await call();
    expect(reply).toMatchObject({ text: "ok", reasoning: "ab" });
    const messages = [assistant(reply), user()];
    await call({ messages });
    await call({ messages, model: "another" });
    expect(requests[1].body.messages[0]).toEqual({ ...plain, ...back });
    expect(requests[2].body.messages[0]).toEqual(plain);
    expect((await bodyOf({ messages })).messages[0]).toEqual(plain);
  });

  test("a signature returns on its own call, even under a new id", async () => {
    const extra_content = { google: { thought_signature: "sig" } };
    const { call, requests } = await serve((_, reply) =>
      reply
        .toolCall("f")
        .delta({ tool_calls: [{ extra_content }] })
        .toolCall("g")
        .finish(),
    );
    const reply = await call();
    const toolCalls = reply.toolCalls.map((it, index) => ({ ...it, id: `new_${index}` }));
    await call({ messages: [assistant({ ...reply, toolCalls })] });
    expect(requests[1].body.messages[0].tool_calls.map((it) => it.extra_content)).toEqual([extra_content, undefined]);
  });

  test.each([
    ["with sendReasoning off", { sendReasoning: false }, "m", [undefined, undefined]],
    ["from R1's earlier exchanges", {}, "DeepSeek-R1", [undefined, "a"]],
  ])("is withheld %s", async (_, options, model, expected) => {
    const { call, requests } = await serve((_, reply) => ok(_, reply.delta({ reasoning_content: "a" })), options);
    const said = assistant(await call({ model }));
    await call({ model, messages: [said, user(), said] });
    const [first, , last] = requests[1].body.messages;
    expect([first.reasoning_content, last.reasoning_content]).toEqual(expected);
  });

  test("another client's state is ignored", async () => {
    const messages = [assistant({ text: "ok", reasoning: "a", providerState: "not JSON" })];
    expect((await bodyOf({ messages })).messages).toEqual([plain]);
  });
});

test.each([
  ["/", "/v1/chat/completions"],
  ["/chat/completions", "/v1/chat/completions"],
  ["?api-version=1", "/v1/chat/completions?api-version=1"],
])("a baseUrl that ends in %s", async (end, path) => {
  const { call, requests } = await serve(ok, (baseUrl) => ({ baseUrl: baseUrl + end, apiKey: "" }));
  await call();
  expect([requests[0].path, requests[0].headers.authorization]).toEqual([path, undefined]);
});

test.each([
  [{ baseUrl: undefined }, /baseUrl/],
  [{ baseUrl: "localhost:11434/hush" }, /baseUrl: must be an http or https URL/],
  [{ baseUrl: "http://me:hush@127.0.0.1/v1", apiKey: "k" }, /not both/],
  [{ apiKey: "hush\nhush" }, /apiKey: must be printable/],
  [{ headers: { "Bearer hush": "" } }, /headers: has a malformed name/],
  [{ headers: { a: "hush\r\nb: c" } }, /headers.a: must be printable/],
  [{ headers: { Host: "hush" } }, /headers: must leave Host/],
  [{ models: [] }, /models/],
  [{ idleSeconds: 0 }, /idleSeconds/],
  [{ dialect: "other" }, /dialect.*mistral/],
  [{ baseURL: "hush" }, /baseURL/],
])("%j is a ConfigError that quotes no value", (options, message) => {
  const create = () => openaiCompatible({ baseUrl: "http://127.0.0.1/v1", ...options });
  expect(create).toThrow(ConfigError);
  expect(create).toThrow(message);
  expect(create).not.toThrow(/hush/);
});
