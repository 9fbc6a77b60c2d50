import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { serve, splitAt } from "./calling.js";
import { EVENTS, PROTOCOLS, sse } from "./streams.js";

/** The recordings belong to other projects, so they are read where they lie. Expectations are model-labelled. */
const folder = process.env.RUNNEL_RECORDED_STREAMS;

const sanFrancisco = [["weather", { location: "San Francisco" }]];
const redacted = { fields: { type: "redacted_thinking", data: expect.stringMatching(/./) } };
const weather = (location) => ["weather", { location, units: "celsius" }];

/** `tokens` is input with the cache, then output with reasoning. */
const EXPECTED = {
  "chat-openai-parallel-tools.sse": {
    calls: [
      ["get_country", {}],
      ["get_product_name", {}],
    ],
    tokens: [364, 40],
  },
  "chat-deepseek-reasoning-tool.txt": {
    calls: sanFrancisco,
    reasoningLength: 191,
    tokens: [339, 83],
    usage: { cacheRead: 320, reasoning: 39 },
  },
  "chat-groq-tool.txt": { calls: [["weather", {}]], tokens: [210, 15] },
  "chat-mistral-tool-no-index.txt": { calls: sanFrancisco, ids: ["gSIMJiOkT"], tokens: [124, 22] },
  "chat-openrouter-error-after-finish.sse": { kind: "bad_request", tokens: [43, 10] },
  "chat-openrouter-reasoning-details.sse": {
    text: "2 + 2 = 4",
    state: {
      details: [
        { type: "reasoning.text", text: expect.stringMatching(/^.{51}$/s), signature: expect.stringMatching(/./) },
      ],
    },
    tokens: [43, 36],
  },
  "chat-vllm-text.sse": { text: "1, 2, 3, 4, 5", tokens: [46, 14] },
  "chat-ollama-reasoning-tool.sse": {
    calls: [["best_language_to_learn", {}]],
    reasoningLength: 241,
    tokens: [134, 74],
  },
  "chat-gemini-two-calls-empty-ids.sse": { calls: [weather("London"), weather("Paris")], tokens: [504, 38] },
  "chat-gemini-thought-signature.sse": {
    calls: [["file_search", { query: "README.md" }]],
    state: { callExtras: [{ google: { thought_signature: "Eo123" } }] },
    tokens: [5171, 68],
  },
  "chat-snowflake-no-finish-reason.sse": { text: "4", tokens: [22, 5] },
  "chat-claude-compat-index-starts-at-1.sse": {
    text: "Reading it.",
    calls: [["read_file", { path: "a.txt" }]],
    tokens: undefined,
  },
  "anthropic-tool-no-args.txt": {
    text: "I'll update the issue list for you.",
    calls: [["updateIssueList", {}]],
    tokens: [565, 48],
  },
  "anthropic-thinking-signature.txt": {
    text: "925 ÷ 5 = 185",
    state: {
      blocks: [{ fields: { type: "thinking", signature: expect.stringMatching(/^.{100,}$/) } }, { kind: "text" }],
    },
    tokens: [69, 53],
  },
  "anthropic-redacted-thinking.sse": {
    text: expect.stringMatching(/\w/),
    state: { blocks: [redacted, redacted, { kind: "text" }] },
    tokens: [92, 189],
  },
  "responses-encrypted-reasoning-4-turns.txt": [
    {
      calls: [["calculator", { a: 12, b: 7, op: "add" }]],
      state: { blocks: [{ fields: { encrypted_content: expect.stringMatching(/^.{1060}$/) } }, { kind: "call" }] },
      tokens: [134, 28],
    },
    { calls: [["calculator", { a: 19, b: 3, op: "multiply" }]], tokens: [221, 26] },
    { calls: [["calculator", { a: 57, b: 10, op: "multiply" }]], tokens: [260, 26] },
    { text: "The final result is **570**.", tokens: [299, 12] },
  ],
  "responses-quota-error.txt": { kind: "quota" },
  "responses-lmstudio-no-arg-deltas.txt": {
    text: "I'll get the current weather information for San Francisco for you.",
    calls: sanFrancisco,
    reasoningLength: 242,
    tokens: [182, 61],
    usage: { cacheRead: 2 },
  },
};

/** One for each response in the file. */
function streamsOf(name) {
  const recorded = readFileSync(join(folder, name), "utf8");
  // This one is an excerpt, which would count as a cut stream.
  if (name === "chat-gemini-thought-signature.sse")
    return [`${recorded}\n\ndata: {"choices":[{"finish_reason":"stop"}]}`];
  if (name.endsWith(".sse")) return [recorded];
  const lines = recorded.split("\n").filter(Boolean);
  if (name.startsWith("chat-")) return [sse([...lines, "[DONE]"])];
  return lines
    .map((line) => `event: ${JSON.parse(line).type}\ndata: ${line}\n\n`)
    .join("")
    .split(/(?=event: response\.created\n)/);
}

function summaryOf({ kind, text = "", reasoning = "", toolCalls = [], providerState, usage }) {
  return {
    kind,
    text,
    usage,
    reasoningLength: reasoning.length,
    calls: toolCalls.map((call) => [call.name, JSON.parse(call.arguments)]),
    ids: toolCalls.map(({ id }) => id),
    state: providerState && JSON.parse(providerState),
    tokens: usage && [usage.input + usage.cacheRead + usage.cacheWrite, usage.output],
  };
}

const names = folder ? readdirSync(folder).filter((name) => /\.(sse|txt)$/.test(name)) : [];

test.skipIf(!folder)("every recording has an expectation", () => {
  expect(names).not.toEqual([]);
  expect(names.filter((name) => !(name in EXPECTED))).toEqual([]);
});

async function expectWholeAndSplit(protocol, stream, expected) {
  const bytes = Buffer.from(stream);
  let pieces = [bytes];
  const { call, deltas } = await serve(
    (_, reply) => pieces.reduce((it, piece) => it.write(piece), reply).response.end(),
    {},
    protocol,
  );
  const replay = async () => {
    const reply = await call().catch((error) => error);
    const shown = deltas.splice(0);
    for (const key of reply.kind ? [] : ["text", "reasoning"])
      expect(shown.map((it) => it[key] ?? "").join("")).toBe(reply[key]);
    return summaryOf(reply);
  };

  const whole = await replay();
  expect(whole).toMatchObject({ kind: undefined, text: "", calls: [], ...expected });
  await fc.assert(
    fc.asyncProperty(fc.array(fc.nat(bytes.length), { minLength: 1, maxLength: 200, size: "max" }), async (cuts) => {
      pieces = splitAt(bytes, cuts);
      expect(await replay()).toEqual(whole);
    }),
    { seed: 1, numRuns: 25 },
  );
}

test.each(names)("%s, whole and split anywhere", async (name) => {
  const protocol = { chat: "openaiCompatible", anthropic: "anthropic", responses: "openai" }[name.split("-")[0]];
  const [streams, expected] = [streamsOf(name), [EXPECTED[name]].flat()];
  expect(streams).toHaveLength(expected.length);
  for (const [index, stream] of streams.entries()) await expectWholeAndSplit(protocol, stream, expected[index]);
});

test.each(PROTOCOLS)("a written stream for %s, with a BOM and CRLF, whole and split anywhere", async (protocol) => {
  const usage = { input: 7, cacheRead: 100, cacheWrite: 20, output: 30, reasoning: 11 };
  const calls = [
    { id: "a", name: "find", arguments: '{"city":"Zürich 東京"}' },
    { id: "b", name: "now", arguments: "" },
  ];
  const events = EVENTS[protocol]({ thinking: "Où?", text: ["Voilà ", "🙂"], calls, usage });
  await expectWholeAndSplit(protocol, `\uFEFF${sse(events).replaceAll("\n", "\r\n")}`, {
    text: "Voilà 🙂",
    reasoningLength: 3,
    calls: [
      ["find", { city: "Zürich 東京" }],
      ["now", {}],
    ],
    ids: ["a", "b"],
    usage,
  });
});
