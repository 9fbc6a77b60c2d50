import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { agent, tool } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { isSummaryRequest, sessions } from "./stage.js";

const open = sessions();
const helper = agent("helper").instructions("Help.").model("fake").tools("remember", "forget");
const someone = () => ({ tenant: "acme", principal: randomUUID() });

/** An input of `[tool, arguments]` is called; any other is answered. */
const obedient = () =>
  new FakeModel((request) => {
    const { role, content } = request.messages.at(-1);
    if (isSummaryRequest(request) || role !== "user" || !content.startsWith("[")) return { text: "Done." };
    const [name, input] = JSON.parse(content);
    return { toolCalls: [{ name, arguments: input }] };
  });

async function stage(options = {}) {
  const model = obedient();
  const s = await open(model, options);
  const call = async (scope, name, input) =>
    (await s.report((await s.ask(helper.build(), [name, input], { scope })).runId, { scope })).toolCalls[0];
  const shown = async (scope, spec = helper, input = "Hello.") => {
    await s.ask(spec.build(), input, { scope });
    return JSON.stringify(model.requests.at(-1));
  };
  return { s, model, call, shown };
}

test("a fact reaches its own principal alone, survives a restart, and can be forgotten", async () => {
  const scope = someone();
  const first = await stage();
  const { result } = await first.call(scope, "remember", { fact: "Likes FACT-tea." });
  await first.s.close();

  const { call, shown } = await stage();
  expect(await shown(scope)).toContain("FACT-tea");
  const others = [someone(), { ...scope, tenant: "other" }, { tenant: "acme" }, { ...someone(), labels: scope }];
  for (const other of others) {
    expect(await shown(other, helper, { scope, ...scope })).not.toContain("FACT-tea");
    expect((await call(other, "forget", result)).result).not.toBe("Forgotten.");
  }
  expect(await shown(scope, agent("plain").model("fake"))).not.toContain("FACT-tea");
  expect((await call(scope, "forget", result)).result).toBe("Forgotten.");
  expect(await shown(scope)).not.toContain("FACT-tea");
});

test("a change of memory leaves the prompt and every earlier message as they were", async () => {
  const scope = someone();
  const { s, model, call } = await stage();
  const requests = [];
  let continues;
  for (const fact of ["FACT-a", undefined, "FACT-b"]) {
    if (fact) await call(scope, "remember", { fact });
    continues = (await s.ask(helper.build(), "Hello.", { scope, continues })).runId;
    requests.push(model.requests.at(-1));
  }
  for (const { system, tools, messages } of requests) {
    expect(requests[2]).toMatchObject({ system, tools });
    expect(requests[2].messages.slice(0, messages.length)).toEqual(messages);
  }
  const told = requests[2].messages.map(({ content }) => content.match(/FACT-\w/g)?.join() ?? content);
  expect(told).toEqual(["FACT-a", "Hello.", "Done.", "Hello.", "Done.", "FACT-a,FACT-b", "Hello."]);
  expect((await s.report(continues, { scope })).modelCalls[0].memory).toContain("FACT-b");
  expect(JSON.stringify(await s.thread(continues, { scope }))).not.toContain("FACT");
});

test("memory is no part of a summary, and is told again after one", async () => {
  const scope = someone();
  const { s, model, call } = await stage({ contextTokens: { fake: 1000 } });
  await call(scope, "remember", { fact: "FACT-a" });
  const { runId } = await s.ask(helper.build(), "word ".repeat(300), { scope });
  await s.ask(helper.build(), "word ".repeat(300), { scope, continues: runId });
  expect(isSummaryRequest(model.requests.at(-2))).toBe(true);
  expect(model.requests.slice(-2).map((it) => JSON.stringify(it).includes("FACT-a"))).toEqual([false, true]);
});

test("Runs that remember at once lose nothing, up to a limit that the model is told of", async () => {
  const scope = someone();
  const { call, shown } = await stage();
  for (const round of [0, 1, 2, 3])
    await Promise.all(Array.from({ length: 50 }, (_, n) => call(scope, "remember", { fact: `FACT-${round}-${n}` })));
  expect((await shown(scope)).match(/FACT-/g)).toHaveLength(200);
  expect(await call(scope, "remember", { fact: "More." })).toMatchObject({
    outcome: "error",
    result: expect.stringContaining("200 facts"),
  });
});

test("a Run with no principal remembers nothing", async () => {
  const { call } = await stage();
  expect(await call({ tenant: "acme" }, "remember", { fact: "x" })).toMatchObject({
    outcome: "error",
    result: expect.stringContaining("no principal"),
  });
});

test("a store of one's own is used, and its failure fails the Run by name", async () => {
  const facts = [];
  const memory = { list: async () => facts, add: async (_, fact) => void facts.push(fact), remove: async () => {} };
  const { call, shown } = await stage({ memory });
  await call(someone(), "remember", { fact: "FACT-own" });
  expect(facts).toMatchObject([{ text: "FACT-own" }]);
  facts.push("not a fact");
  await expect(shown(someone())).rejects.toMatchObject({ failure: { code: "MemoryUnavailable" } });
});

test("without memory a Spec that remembers is refused, unless a code tool has that name", async () => {
  const remember = tool({ name: "remember", description: "Mine.", run: () => "mine" });
  const { s } = await stage({ memory: false, tools: [remember] });
  await expect(s.publish(helper.build())).rejects.toMatchObject({ problems: [{ path: "tools[1]" }] });
});
