import { describe, expect, test } from "vitest";
import { z } from "zod";
import { agent, tool } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { collect, gate, until } from "../harness/index.js";
import { factsIn, isSummaryRequest, sessions, tokensOf } from "./stage.js";

const open = sessions();
const chat = agent("chat").model("small");
const words = (n) => `Message ${n}. ${"word ".repeat(60)}`;

/** Refuses what is over its window, summarises when asked to, and otherwise says the facts that it can see. */
function modelOf(windowTokens, reply = (request) => ({ text: factsIn(JSON.stringify(request.messages)) })) {
  return new FakeModel((request) => {
    const input = tokensOf(request);
    if (input > windowTokens) return { error: { kind: "context_overflow" } };
    const turn = isSummaryRequest(request) ? { text: factsIn(request.messages[0].content) } : reply(request);
    return { usage: { input, output: 10 }, ...turn };
  });
}

async function talk(s, spec, inputs, continues = undefined) {
  const answers = [];
  for (const input of inputs) answers.push(await s.ask(spec, input, { continues: answers.at(-1)?.runId ?? continues }));
  return answers;
}

const messages = (count) => Array.from({ length: count }, (_, n) => (n === 0 ? "FACT-first" : words(n)));
const quiet = () => ({ text: "Noted." });
const callsOf = async (s, answers) =>
  (await Promise.all(answers.map(({ runId }) => s.report(runId)))).flatMap((it) => it.modelCalls);

test("a Thread is summarised before a stated window fills, at a price, and the thread hides nothing", async () => {
  const model = modelOf(1500, quiet);
  const s = await open(model, { contextTokens: { small: 1500 }, prices: { small: { input: 1, output: 2 } } });
  const answers = await talk(s, chat.build(), messages(40));
  const calls = await callsOf(s, answers);
  expect(calls.filter(({ outcome }) => outcome !== "ok")).toEqual([]);
  const summaries = calls.filter(({ compaction }) => compaction);
  expect(summaries.length).toBeGreaterThan(2);
  expect(summaries.length).toBeLessThan(10);
  expect(summaries[0]).toMatchObject({ text: "FACT-first", cost: expect.stringMatching(/^0\.0\d+$/) });
  expect(model.requests.at(-1).messages[0].content).toContain("FACT-first");

  const { messages: all } = await s.thread(answers.at(-1).runId);
  expect(all.map(({ content }) => content)).toEqual(messages(40).flatMap((input) => [input, "Noted."]));
  for (const { runId } of answers) expect((await collect(s.streamText(runId))).join("")).toBe("Noted.");
  const totals = await Promise.all(answers.map(async ({ runId }) => (await s.report(runId)).totals));
  expect(totals.reduce((sum, { modelCalls }) => sum + modelCalls, 0)).toBe(40 + summaries.length);
});

test("between summaries each request only adds to the one before", async () => {
  const model = modelOf(1500, quiet);
  await talk(await open(model), chat.compaction({ contextTokens: 1500 }).build(), messages(30));
  model.requests.forEach((request, index) => {
    const before = model.requests[index - 1];
    if (!before || isSummaryRequest(before) || isSummaryRequest(request)) return;
    expect(request.messages.slice(0, before.messages.length)).toEqual(before.messages);
  });
});

test("a window that nobody stated is learnt from an overflow", async () => {
  const s = await open(modelOf(1500));
  const answers = await talk(s, chat.build(), messages(60));
  expect(answers.at(-1).text).toBe("FACT-first");
  const calls = await callsOf(s, answers);
  const overflows = calls.filter(({ failure }) => failure?.code === "ContextOverflow");
  expect(overflows.length).toBeGreaterThan(0);
  expect(overflows.length).toBeLessThan(calls.filter(({ compaction }) => compaction).length / 2);
});

test("a history many times the window is summarised a piece at a time", async () => {
  const first = await open(modelOf(Infinity, quiet));
  const inputs = messages(50).map((input, n) => (n === 25 ? "FACT-middle" : input.repeat(4)));
  const before = await talk(first, chat.build(), inputs);
  await first.close();
  const [answer] = await talk(await open(modelOf(1500)), chat.build(), ["And?"], before.at(-1).runId);
  expect(answer.text).toMatch(/FACT-first.* FACT-middle/);
});

test("one Run's own Turns are summarised, and no call is parted from its result", async () => {
  const dig = tool({
    name: "dig",
    description: "Digs.",
    effect: "read",
    input: z.object({ n: z.number() }),
    run: ({ n }) => words(n),
  });
  let turn = 0;
  const model = modelOf(1500, (request) =>
    ++turn < 30
      ? { toolCalls: [0, 1].map((n) => ({ id: "same", name: "dig", arguments: { n: turn * 2 + n } })) }
      : { text: factsIn(JSON.stringify(request.messages)) },
  );
  const s = await open(model, { tools: [dig], contextTokens: { small: 1500 } });
  const { text, runId } = await s.ask(chat.tools(dig).limits({ maxTurns: 30 }).build(), "FACT-task");
  expect(text).toBe("FACT-task");
  expect((await s.report(runId)).modelCalls.some(({ compaction }) => compaction)).toBe(true);
});

test("a message that can never fit fails its Run by name, and the Thread goes on", async () => {
  const s = await open(modelOf(1500));
  const [first] = await talk(s, chat.build(), ["FACT-first"]);
  const error = await s.ask(chat.build(), "x".repeat(50_000), { continues: first.runId }).catch((it) => it);
  expect(error.failure.code).toBe("ContextOverflow");
  expect((await talk(s, chat.build(), ["And?"], error.runId))[0].text).toBe("FACT-first");
});

describe("Runs past maxHistoryRecords", () => {
  test("are summarised by default, so that few logs are read", async () => {
    const s = await open(modelOf(Infinity, quiet));
    const answers = await talk(s, chat.build(), messages(70));
    expect((await callsOf(s, answers)).filter(({ compaction }) => compaction)).toMatchObject([{ text: "FACT-first" }]);
    const { historyRuns, historyCut } = await s.report(answers.at(-1).runId);
    expect(historyCut).toBe(false);
    expect(historyRuns).toBeLessThan(25);
  });

  test("are sent as they are if the model refuses the summary, which the window does not need", async () => {
    const model = new FakeModel((request) =>
      isSummaryRequest(request) ? { text: "No.", finishReason: "refusal" } : quiet(),
    );
    const spec = chat.compaction(true).limits({ maxHistoryRecords: 12, retryBackoffSeconds: 0 }).build();
    await talk(await open(model), spec, messages(5));
    expect(model.requests.filter(isSummaryRequest)).toHaveLength(2);
    expect(model.requests.at(-1).messages).toHaveLength(9);
  });

  test.each([true, {}])("are summarised at the Spec's own limit where its compaction is %j", async (compaction) => {
    const spec = { name: "chat", model: "small", limits: { maxHistoryRecords: 4 }, compaction };
    const s = await open(modelOf(Infinity, quiet));
    const answers = await talk(s, spec, messages(8));
    expect((await s.report(answers.at(-1).runId)).historyCut).toBe(false);
    expect((await callsOf(s, answers)).some(({ compaction }) => compaction)).toBe(true);
  });

  test.each([chat.limits({ maxHistoryRecords: 12 }), chat.limits({ maxHistoryRecords: 12 }).compaction(false)])(
    "are left out where the Spec sets the limit and asks for no compaction",
    async (spec) => {
      const model = modelOf(Infinity, quiet);
      const s = await open(model);
      const answers = await talk(s, spec.build(), messages(5));
      expect(await s.report(answers.at(-1).runId)).toMatchObject({ historyRuns: 2, historyCut: true });
      expect(model.requests.some(isSummaryRequest)).toBe(false);
    },
  );
});

test("a summary that the token limit cut off never stands for the history", async () => {
  const model = new FakeModel((request) => {
    if (!isSummaryRequest(request)) return { text: factsIn(JSON.stringify(request.messages)) };
    const { content } = request.messages[0];
    return content.length > 2500 ? { text: "It began", finishReason: "length" } : { text: factsIn(content) };
  });
  const answers = await talk(await open(model), chat.compaction({ contextTokens: 1500 }).build(), messages(20));
  expect(model.requests.some((request) => request.messages[0].content.includes("It began"))).toBe(false);
  expect(answers.at(-1).text).toBe("FACT-first");
});

test("an agent's own read_tool_output is offered once, whatever a summary says", async () => {
  const own = tool({ name: "read_tool_output", description: "Mine.", effect: "read", run: () => "" });
  const model = new FakeModel((request) => ({
    text: isSummaryRequest(request) ? `Call ${crypto.randomUUID()}:1` : "Noted.",
  }));
  await talk(await open(model, { tools: [own] }), chat.tools(own).compaction({ contextTokens: 500 }).build(), [
    words(0).repeat(5),
    "And?",
  ]);
  expect(model.requests.some(isSummaryRequest)).toBe(true);
  expect(model.requests.at(-1).tools).toMatchObject([{ description: "Mine." }]);
});

test("with compaction off an overflow fails the Run", async () => {
  const s = await open(modelOf(300));
  await expect(talk(s, chat.compaction(false).build(), messages(9))).rejects.toMatchObject({
    failure: { code: "ContextOverflow" },
  });
});

test("a summary that is blank is tried again, viewers never see one, and a steer that meets one is kept", async () => {
  const held = gate();
  let summaries = 0;
  const model = new FakeModel((request) => {
    if (!isSummaryRequest(request)) return { text: "Noted." };
    return ++summaries === 1 ? { text: " " } : { text: "SUMMARY", stall: held };
  });
  const s = await open(model);
  const spec = chat
    .compaction({ contextTokens: 500, instructions: "Keep the colours." })
    .limits({ retryBackoffSeconds: 0 })
    .build();
  const [first] = await talk(s, spec, [words(0).repeat(4)]);
  const { runId } = await s.dispatch(await s.publish(spec), { input: words(1), continues: first.runId });
  const watched = collect(s.watch(runId));
  await until(() => summaries === 2);
  await s.send(runId, "Steer.");
  held.open();
  const deltas = (await watched).flatMap((event) => (event.type === "delta" ? event.text : []));
  expect(deltas.join("")).toBe("Noted.");
  expect(model.requests.at(-2).system).toContain("Keep the colours.");
  expect(model.requests.at(-1).messages.map(({ content }) => content)).toEqual([
    expect.stringContaining("SUMMARY"),
    "Noted.",
    words(1),
    "Steer.",
  ]);
});
