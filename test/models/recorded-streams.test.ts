import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { serve, splitAt } from "./calling.js";

/** The recordings belong to other projects, so they are read where they lie. Expectations are model-labelled. */
const folder = process.env.RUNNEL_RECORDED_STREAMS;

const sanFrancisco = [["weather", { location: "San Francisco" }]];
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
};

function streamOf(name) {
  const recorded = readFileSync(join(folder, name), "utf8");
  // This one is an excerpt, which would count as a cut stream.
  if (name === "chat-gemini-thought-signature.sse")
    return `${recorded}\n\ndata: {"choices":[{"finish_reason":"stop"}]}`;
  if (name.endsWith(".sse")) return recorded;
  return [...recorded.split("\n").filter(Boolean), "[DONE]"].map((line) => `data: ${line}\n\n`).join("");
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

const names = folder ? readdirSync(folder).filter((name) => name.startsWith("chat-")) : [];

test.skipIf(!folder)("every recording has an expectation", () => {
  expect(names).not.toEqual([]);
  expect(names.filter((name) => !(name in EXPECTED))).toEqual([]);
});

test.each(names)("%s, whole and split anywhere", async (name) => {
  const bytes = Buffer.from(streamOf(name));
  let pieces = [bytes];
  const { call } = await serve((_, reply) => pieces.reduce((it, piece) => it.write(piece), reply).response.end());
  const replay = async () => summaryOf(await call().catch((error) => error));

  const whole = await replay();
  expect(whole).toMatchObject({ kind: undefined, text: "", calls: [], ...EXPECTED[name] });
  await fc.assert(
    fc.asyncProperty(fc.array(fc.nat(bytes.length), { minLength: 1, maxLength: 200, size: "max" }), async (cuts) => {
      pieces = splitAt(bytes, cuts);
      expect(await replay()).toEqual(whole);
    }),
    { seed: 1, numRuns: 25 },
  );
});
