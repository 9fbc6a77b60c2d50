import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { serve, splitAt } from "./calling.js";

const replyTo = async (write, request?) => (await serve((_, reply) => write(reply))).call(request);
const tokens = (input, cacheRead, cacheWrite, output, reasoning) => ({
  input,
  cacheRead,
  cacheWrite,
  output,
  reasoning,
});

test("text, calls and usage arrive, with a delta for progress and none for comments", async () => {
  const { call, deltas } = await serve((_, reply) => {
    reply.write(": keep-alive\n\ndata:\n\nevent: other\nunknown: 1\ndata: {}\n\n");
    reply.event({ id: "", choices: [] }).event({ choices: [{ index: 0 }] });
    reply.delta({ role: "assistant", content: "" }).delta({ reasoning: "hm", reasoning_content: "hm" });
    reply.text("a", "b").toolCall("find", { q: 1 }).usage(100, 20, { cached: 60, reasoning: 5 }).finish();
  });
  expect(await call()).toMatchObject({
    text: "ab",
    reasoning: "hm",
    toolCalls: [{ id: "call_0", name: "find", arguments: '{"q":1}' }],
    finishReason: "stop",
    rawFinishReason: "tool_calls",
    usage: tokens(40, 60, 0, 20, 5),
  });
  expect(deltas).toEqual([{ reasoning: "hm" }, { text: "a" }, { text: "b" }, {}, {}, {}]);
});

test("a reply is the same wherever its bytes and its deltas are split", async () => {
  let pieces;
  const { call } = await serve((_, reply) => {
    for (const piece of pieces) reply.write(piece);
    reply.response.end();
  });
  const streams = fc.record({
    text: fc.string({ unit: "binary", minLength: 1 }).map((text) => `${text}😀`),
    newline: fc.constantFrom("\n", "\r\n", "\r"),
    bom: fc.constantFrom("", "\uFEFF"),
    whole: fc.boolean(),
    cuts: fc.array(fc.nat(), { maxLength: 60, size: "max" }),
  });
  await fc.assert(
    fc.asyncProperty(streams, async ({ text, newline, bom, whole, cuts }) => {
      // Splitting by code unit puts the halves of an emoji in two deltas.
      const deltas = (whole ? [...text] : text.split("")).map((content) => ({ choices: [{ delta: { content } }] }));
      const events = [...deltas.map((delta) => JSON.stringify(delta)), "[DONE]"].map((data) => `data: ${data}`);
      const bytes = Buffer.from(bom + events.join(newline + newline));
      pieces = splitAt(
        bytes,
        cuts.map((cut) => cut % bytes.length),
      );
      expect((await call()).text).toBe(text);
    }),
    { seed: 1, numRuns: 100 },
  );
});

describe("tool calls", () => {
  const piece = (index, id, name, written) => ({ index, id, function: { name, arguments: written } });
  const _ = undefined;

  test.each([
    [
      "interleaved from index 1",
      [
        [1, "a", "f", "[1"],
        [2, "b", "g", "[2"],
        [1, _, _, "]"],
        [2, _, _, "]"],
      ],
      "a f [1]|b g [2]",
    ],
    [
      "with no index",
      [
        [_, "a", "f", "[1"],
        [_, "b", "g", "[2"],
        [_, _, _, "]"],
        [_, "a", _, "]"],
      ],
      "a f [1]|b g [2]",
    ],
    [
      "with no index and empty ids",
      [
        [_, "", "f", "[1]"],
        [_, "", "f", "[2]"],
      ],
      " f [1]| f [2]",
    ],
    [
      "all at index 0",
      [
        [0, "a", "f", "[1"],
        [0, "b", "f", "[2]"],
        [0, "a", _, "]"],
      ],
      "a f [1]|b f [2]",
    ],
    [
      "all with one id",
      [
        [0, "a", "f", "[1"],
        [1, "a", "f", "[2]"],
        [0, "a", _, "]"],
      ],
      "a f [1]|a f [2]",
    ],
    [
      "with blanks and repeats",
      [
        [0, "a", "f", "["],
        [0, "", "", "1"],
        [0, "a", "f", "]"],
        [1, "", "", ""],
      ],
      "a f [1]",
    ],
    [
      "with the id and name last",
      [
        [0, _, _, "[1"],
        [0, "a", "f", "]"],
      ],
      "a f [1]",
    ],
    [
      "with no arguments",
      [
        [0, "a", "f", _],
        [1, "b", "g", ""],
        [2, "c", "h", null],
      ],
      "a f {}|b g {}|c h {}",
    ],
    [
      "that parse before they end",
      [
        [0, "a", "f", "1"],
        [0, _, _, "2"],
      ],
      "a f 12",
    ],
    ["that are broken", [[0, "a", "f", '{"x']], 'a f {"x'],
  ])("%s", async (_name, pieces, expected) => {
    const { toolCalls, finishReason } = await replyTo((reply) => {
      for (const fields of pieces) reply.delta({ tool_calls: [piece(...fields)] });
      reply.finish("stop");
    });
    expect(toolCalls.map((call) => `${call.id} ${call.name} ${call.arguments}`).join("|")).toBe(expected);
    expect(finishReason).toBe("stop");
  });

  test("arguments sent as an object keep a 19-digit integer", async () => {
    const call = '{"index":0,"id":"a","function":{"name":"f","arguments":{"n":1234567890123456789}}}';
    const { toolCalls } = await replyTo((reply) =>
      reply.event(`{"choices":[{"delta":{"tool_calls":[${call}]}}]}`).finish(),
    );
    expect(toolCalls[0].arguments).toBe('{"n":1234567890123456789}');
  });

  test("a call that reached the token cap is cut, whatever the server says", async () => {
    const write = (reply) => reply.toolCall("refund", "").usage(10, 16).finish("tool_calls");
    expect(await replyTo(write, { settings: { maxOutputTokens: 16 } })).toMatchObject({
      finishReason: "length",
      toolCalls: [{ arguments: "" }],
    });
    expect((await replyTo(write, { settings: { maxOutputTokens: 17 } })).finishReason).toBe("stop");
  });
});

describe("usage", () => {
  const counts = { prompt_tokens: 100, completion_tokens: 20, total_tokens: 120 };
  const usage = (fields) => ({ usage: { ...counts, ...fields } });
  const reasoning = (reasoning_tokens) => ({ completion_tokens_details: { reasoning_tokens } });

  test.each([
    [
      "cache writes",
      [usage({ prompt_tokens_details: { cached_tokens: 50, cache_write_tokens: 30 } })],
      tokens(20, 50, 30, 20, 0),
    ],
    ["DeepSeek's hits", [usage({ prompt_cache_hit_tokens: 64 })], tokens(36, 64, 0, 20, 0)],
    ["Kimi's, on the choice", [{ choices: [usage({ cached_tokens: 10 })] }], tokens(90, 10, 0, 20, 0)],
    ["llama.cpp's timings", [{ ...usage(), timings: { cache_n: 99 } }], tokens(1, 99, 0, 20, 0)],
    ["Groq's own field", [{ x_groq: usage() }], tokens(100, 0, 0, 20, 0)],
    ["reasoning seen only in the total", [usage({ total_tokens: 170 })], tokens(100, 0, 0, 70, 50)],
    ["reasoning outside the completion", [usage({ total_tokens: 170, ...reasoning(50) })], tokens(100, 0, 0, 70, 50)],
    ["parts above their whole", [usage({ cached_tokens: 101, ...reasoning(21) })], tokens(0, 100, 0, 20, 20)],
    [
      "running totals",
      [usage({ completion_tokens: 1, total_tokens: 101 }), usage(), { usage: null }],
      tokens(100, 0, 0, 20, 0),
    ],
    ["none", [], undefined],
    ["zeros", [{ usage: { prompt_tokens: 0, completion_tokens: 0 } }], undefined],
  ])("%s", async (_, chunks, expected) => {
    const reply = await replyTo((reply) => chunks.reduce((it, chunk) => it.event(chunk), reply.text("a")).finish());
    expect(reply.usage).toEqual(expected);
  });
});

test.each([
  ["length", (reply) => reply.text("a").finish("length"), "length"],
  ["model_length", (reply) => reply.text("a").finish("model_length"), "length"],
  ["length, then stop", (reply) => reply.delta({ content: "a" }, "length").finish("stop"), "length"],
  ["length while reasoning", (reply) => reply.delta({ reasoning: "a" }).finish("length"), "length"],
  ["content_filter", (reply) => reply.finish("content_filter"), "refusal"],
  ["a refusal that says stop", (reply) => reply.delta({ refusal: "No." }).finish("stop"), "refusal"],
  ["[DONE] alone", (reply) => reply.text("a").event("[DONE]").response.end(), "stop"],
  ["a reason alone", (reply) => reply.delta({ content: "a" }, "eos").response.end(), "stop"],
  ["[DONE], then a reset", (reply) => reply.text("a").event("[DONE]").cut(), "stop"],
  ["[DONE], then noise", (reply) => reply.text("a").write("data: [DONE]\n\ndata: {\n\n").response.end(), "stop"],
])("the end of a reply: %s", async (_, write, finishReason) => {
  expect((await replyTo(write)).finishReason).toBe(finishReason);
});

test("a server that does not stream is read whole", async () => {
  const call = { id: "same", function: { name: "f", arguments: "{}" } };
  const body = {
    choices: [{ message: { content: "a", tool_calls: [call, call] }, finish_reason: "tool_calls" }],
    usage: { prompt_tokens: 3, completion_tokens: 2 },
  };
  expect(await replyTo((reply) => reply.fail(200, `\n\n${JSON.stringify(body)}`))).toMatchObject({
    text: "a",
    toolCalls: [{ arguments: "{}" }, { arguments: "{}" }],
    usage: tokens(3, 0, 0, 2, 0),
  });
});
