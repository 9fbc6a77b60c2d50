import { getEventListeners } from "node:events";
import { inspect } from "node:util";
import { describe, expect, test } from "vitest";
import { CALLS_PER_TURN_MAX, CONTENT_BYTES_MAX, MIB } from "../../core/limits.js";
import { serve } from "./calling.js";

const failureOf = async (write, options?) => (await serve((_, reply) => write(reply), options)).failure();
const error = (fields) => ({ error: { message: "Said.", ...fields } });
const gemini = (quotaId) => [
  error({
    message: "You exceeded your current quota",
    details: [{ violations: [{ quotaId }] }, { retryDelay: "45.8s" }],
  }),
];

test.each([
  [400, error({}), "bad_request", false],
  [404, "no such page", "bad_request", false],
  [401, { error: "Said." }, "unauthorized", false],
  [403, "", "unauthorized", false],
  [402, error({}), "quota", false],
  [429, error({ type: "insufficient_quota" }), "quota", false],
  [429, error({ code: "project_spend_limit_exceeded" }), "quota", false],
  [429, error({ details: { error_code: "enforced_spend_limit_reached" } }), "quota", false],
  [429, gemini("RequestsPerDayPerProject"), "quota", false],
  [429, gemini("RequestsPerMinutePerProject"), "rate_limited", true],
  [429, error({ code: "rate_limit_exceeded" }), "rate_limited", true],
  [413, error({ code: "rate_limit_exceeded" }), "context_overflow", false],
  [400, error({ code: "context_length_exceeded" }), "context_overflow", false],
  [400, { object: "error", message: "This model's maximum context length is 8" }, "context_overflow", false],
  [400, [error({ message: "The input token count (9) exceeds the maximum" })], "context_overflow", false],
  [400, error({ metadata: { raw: "prompt is too long" } }), "context_overflow", false],
  [500, error({ type: "exceed_context_size_error" }), "context_overflow", false],
  [400, error({ code: "tool_use_failed" }), "bad_stream", true],
  [408, "", "unavailable", true],
  [409, "null", "unavailable", true],
  [502, "<h1>Bad Gateway</h1>", "unavailable", true],
  [529, error({}), "unavailable", true],
])("%i %j is %s", async (status, body, kind, retryable) => {
  expect(await failureOf((reply) => reply.fail(status, body))).toMatchObject({ name: "ModelError", kind, retryable });
});

test.each([
  [error({}), "Said."],
  [[error({})], "Said."],
  [{ error: "Said." }, "Said."],
  [{ object: "error", message: { detail: "Said." } }, '{"detail":"Said."}'],
  [{ detail: "Said." }, '{"detail":"Said."}'],
  ["Said\n  plainly.", "Said plainly."],
])("the message of %j is passed on", async (body, words) => {
  expect((await failureOf((reply) => reply.fail(422, body))).message.split(" answered 422: ")[1]).toBe(words);
});

test.each([
  [429, { "retry-after-ms": "250", "retry-after": "9" }, "", { retryAfterMs: 250 }],
  [429, { "retry-after": "86400" }, gemini(""), { retryAfterMs: 86_400_000 }],
  [503, { "retry-after": "Thu, 01 Jan 2015 00:00:00 GMT" }, "", { retryAfterMs: 0 }],
  [503, { "retry-after": "-1" }, "", { retryAfterMs: undefined }],
  [429, {}, gemini(""), { retryAfterMs: 45_800 }],
  [429, {}, error({ message: "Please try again in 1m2.5s." }), { retryAfterMs: 62_500 }],
  [429, {}, error({ message: "Please try again in 20ms." }), { retryAfterMs: 20 }],
  [402, { "retry-after": "2" }, "", { kind: "rate_limited", retryAfterMs: 2000 }],
  [500, { "x-should-retry": "false" }, "", { retryable: false }],
  [400, { "x-should-retry": "true" }, "", { retryable: true }],
])("%i with %j and %j gives %j", async (status, headers, body, expected) => {
  expect(await failureOf((reply) => reply.fail(status, body, headers))).toMatchObject(expected);
});

test("a Retry-After date counts from now", async () => {
  const headers = { "retry-after": new Date(Date.now() + 3_600_000).toUTCString() };
  expect((await failureOf((reply) => reply.fail(429, "", headers))).retryAfterMs / 3_600_000).toBeCloseTo(1, 1);
});

test.each([
  [
    "an error after the finish",
    (it) =>
      it
        .delta({}, "stop")
        .event(error({ code: 429 }))
        .finish(),
    "rate_limited",
  ],
  ["an error with no status", (it) => it.event(error({ type: "server_error" })).finish(), "unavailable"],
  ["an error with a type", (it) => it.event(error({ type: "invalid_request_error" })).finish(), "bad_request"],
  ["an error on the choice", (it) => it.event({ choices: [error({ code: "401" })] }).finish(), "unauthorized"],
  ["a flat error", (it) => it.event({ object: "error", message: "Said.", code: 400 }).finish(), "bad_request"],
  ["an error event", (it) => it.write("event: error\n").event({ code: "tool_use_failed" }).finish(), "bad_stream"],
  ["an error event of plain text", (it) => it.write("event: error\n").event("Said.").finish(), "unavailable"],
  ["an error field", (it) => it.write('error: {"code":400,"message":"Said."}\n\n').finish(), "bad_request"],
  ["a reason that is a failure", (it) => it.finish("insufficient_system_resource"), "unavailable"],
  ["data that is not JSON", (it) => it.event('{"choices":[').finish(), "bad_stream"],
  ["an early end", (it) => it.response.end(), "bad_stream"],
  ["an end inside an event", (it) => it.response.end('data: {"choices":[{"finish_reason":"st'), "bad_stream"],
  ["a dropped connection", (it) => it.cut(), "bad_stream"],
])("a stream fails on %s, and keeps its usage", async (_, write, kind) => {
  const usage = { prompt_tokens: 5, completion_tokens: 1 };
  const failure = await failureOf((reply) => write(reply.text("a").event({ usage })));
  expect(failure).toMatchObject({ kind, usage: { input: 5, output: 1 } });
});

test.each([
  ["nothing in it", (it) => it.finish(), "bad_stream", /empty reply/],
  ["only reasoning", (it) => it.delta({ reasoning: "a" }).finish(), "bad_stream", /empty reply/],
  ["an error for a body", (it) => it.fail(200, error({ code: 402 })), "quota", /Said/],
  ["half a body", (it) => it.fail(200, '{"cho'), "bad_stream", /not JSON/],
  ["a web page", (it) => it.fail(200, "<p>", { "content-type": "text/html" }), "bad_request", /check baseUrl/],
])("a 200 with %s is no answer", async (_, write, kind, message) => {
  expect(await failureOf(write)).toMatchObject({ kind, message: expect.stringMatching(message) });
});

describe("secrets", () => {
  const key = 'sk-hush/hush+"hush';
  const echoes = [
    (said, reply) => reply.fail(401, error({ message: `Bad key ${said}` })),
    (said, reply) => reply.fail(401, JSON.stringify({ detail: [said] }).replaceAll("/", "\\/")),
    (said, reply) => reply.fail(500, `${"x".repeat(580)} ${said}`),
    (said, reply) => reply.fail(500, encodeURIComponent(said)),
    (said, reply) => reply.event(error({ message: said })).finish(),
    (said, reply) => reply.event(said).finish(),
    (said, reply) => reply.response.socket.end(`${said}\r\n\r\n`),
  ];

  test.each([
    ["apiKey", (baseUrl) => ({ baseUrl, apiKey: key })],
    ["a header", (baseUrl) => ({ baseUrl, headers: { Authorization: `Token ${key}` } })],
    ["the URL's password", (baseUrl) => ({ baseUrl: baseUrl.replace("//", `//me:${encodeURIComponent(key)}@`) })],
    ["the URL's query", (baseUrl) => ({ baseUrl: `${baseUrl}?key=${encodeURIComponent(key)}` })],
  ])("%s reaches no error, even if the server echoes it", async (_, options) => {
    const { failure, requests } = await serve(
      ({ index, headers }, reply) => echoes[index](`${key} ${headers.authorization}`, reply),
      options,
    );
    for (const _ of echoes) {
      const shown = inspect(await failure(), { depth: null });
      expect(shown).not.toContain("hush");
      expect(shown).not.toContain(requests[0].headers.authorization?.split(" ")[1] ?? key);
    }
  });

  test("credentials in the URL are sent as basic authentication", async () => {
    const options = (baseUrl) => ({ baseUrl: baseUrl.replace("//", "//me:p%40ss@") });
    const { call, requests } = await serve((_, reply) => reply.text("a").finish(), options);
    await call();
    expect(requests[0].headers.authorization).toBe(`Basic ${btoa("me:p@ss")}`);
  });

  test("a short placeholder key does not garble the message", async () => {
    const { message } = await failureOf((reply) => reply.fail(400, "max context, key x"), { apiKey: "x" });
    expect(message).toMatch(/max context, key \[redacted\]$/);
  });
});

describe("the connection", () => {
  test("is reused, and leaves nothing on the signal", async () => {
    const { call, requests } = await serve((_, reply) => reply.text("a").finish());
    const { signal } = new AbortController();
    for (let i = 0; i < 10; i++) await call({}, signal);
    // A socket is free one turn of the event loop after its response, so back-to-back calls take turns on two.
    expect(new Set(requests.map(({ clientPort }) => clientPort)).size).toBeLessThanOrEqual(2);
    expect(getEventListeners(signal, "abort")).toEqual([]);
  });

  test.each([
    ["before the response", () => {}, 0],
    ["during it", (reply) => reply.text("a"), 1],
  ])("closes on an abort %s", async (_, write, count) => {
    const { call, requests, deltas } = await serve((_, reply) => write(reply));
    const controller = new AbortController();
    const reply = call({}, controller.signal);
    await expect.poll(() => [requests.length, deltas.length]).toEqual([1, count]);
    controller.abort(new Error("Stop."));
    await expect(reply).rejects.toThrow("Stop.");
    expect(await requests[0].hungUp).toBe(true);
  });

  test("carries no call that was aborted first", async () => {
    const { call, requests } = await serve((_, reply) => reply.text("a").finish());
    await expect(call({}, AbortSignal.abort(new Error("Stop.")))).rejects.toThrow("Stop.");
    await call();
    expect(requests).toHaveLength(1);
  });

  test("is not waited on after [DONE]", async () => {
    const { call, requests } = await serve((_, reply) => reply.text("a").event("[DONE]"));
    expect((await call()).text).toBe("a");
    expect(await requests[0].hungUp).toBe(true);
  });

  test.each([
    ["before the response", () => {}],
    ["during it", (reply) => reply.text("a")],
  ])("is idle if no bytes come %s", async (_, write) => {
    expect(await failureOf(write, { idleSeconds: 0.05 })).toMatchObject({ kind: "idle", retryable: true });
  });

  test("is unavailable if it is dropped before the response", async () => {
    expect(await failureOf((reply) => reply.cut())).toMatchObject({ kind: "unavailable", retryable: true });
  });

  test("follows no redirect", async () => {
    const { failure, requests } = await serve((_, reply) => reply.fail(307, "", { location: "/moved" }));
    expect(await failure()).toMatchObject({ retryable: false, message: expect.stringContaining("redirect") });
    expect(requests).toHaveLength(1);
  });
});

describe("limits", () => {
  const mib = "x".repeat(MIB);
  const repeat = (times, write) => Array.from({ length: times }, (_, index) => write(index));

  test("a reply of the largest size is kept whole", async () => {
    const { call } = await serve((_, reply) => reply.text(...repeat(CONTENT_BYTES_MAX / MIB, () => mib)).finish());
    expect((await call()).text.length).toBe(CONTENT_BYTES_MAX);
  });

  test.each([
    ["text", (it) => repeat(33, () => it.text(mib)), /32 MiB/],
    ["arguments", (it) => repeat(33, () => it.toolCall("f", mib)), /32 MiB/],
    ["one event", (it) => repeat(34, (index) => it.write(index ? mib : "data: " + mib)), /32 MiB/],
    [
      "an unstreamed body",
      (it) => it.response.writeHead(200, { "content-type": "application/json" }).write(mib.repeat(34)),
      /32 MiB/,
    ],
    ["calls", (it) => repeat(CALLS_PER_TURN_MAX + 1, () => it.toolCall("f")), /256 tool calls/],
    ["an error's body", (it) => it.response.writeHead(400).write(mib), /^.{0,700}$/],
  ])("endless %s is refused without waiting for its end", async (_, write, message) => {
    const { failure, requests } = await serve((_, reply) => write(reply));
    expect(await failure()).toMatchObject({ retryable: false, message: expect.stringMatching(message) });
    expect(await requests[0].hungUp).toBe(true);
  });
});
