import { expect, test } from "vitest";
import { agent, tool } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { sessions } from "./stage.js";

const open = sessions();
const spec = agent("a")
  .model("first", { temperature: 1 })
  .fallbacks({ name: "second", settings: { seed: 2 } });
const fails = (kind) => ({ error: { kind } });
const trail = async (s, runId) => (await s.report(runId)).modelCalls.map(({ model, outcome }) => `${model} ${outcome}`);

test("a failed call goes at once to the next model, at its own settings and price, and each Turn begins with the first", async () => {
  const look = tool({ name: "look", description: "Looks.", effect: "read", run: () => "seen" });
  const usage = { input: 1_000_000 };
  const model = new FakeModel([
    fails("unavailable"),
    { toolCalls: [{ name: "look" }], usage },
    { text: "Done.", usage },
  ]);
  const s = await open(model, {
    tools: [look],
    prices: { first: { input: 1, output: 1 }, second: { input: 7, output: 1 } },
  });
  const { runId } = await s.ask(spec.tools(look).limits({ retryBackoffSeconds: 3600 }).build(), "Go.");
  expect(await trail(s, runId)).toEqual(["first failed", "second ok", "first ok"]);
  expect(model.requests.map(({ settings }) => settings)).toEqual([{ temperature: 1 }, { seed: 2 }, { temperature: 1 }]);
  expect(await s.report(runId)).toMatchObject({ attempts: 1, totals: { knownCost: "8" } });
});

test.each([
  ["all may pass", ["unavailable", "unavailable"], 4],
  ["only the first may pass", ["rate_limited", "unauthorized"], 4],
  ["none may pass", ["quota", "bad_request"], 2],
])("when all fail and %s", async (_, [first, second], calls) => {
  const s = await open(new FakeModel(({ model }) => fails(model === "first" ? first : second)));
  const limited = spec.limits({ maxModelRetries: 1, retryBackoffSeconds: 0.001 });
  const error = await s.ask(limited.build(), "Go.").catch((it) => it);
  expect(await trail(s, error.runId)).toEqual(
    ["first failed", "second failed", "first failed", "second failed"].slice(0, calls),
  );
});

test("publish checks a fallback like any model", async () => {
  const s = await open(Object.assign(new FakeModel(), { models: ["first"] }));
  await expect(s.publish(spec.build())).rejects.toMatchObject({ problems: [{ path: "model.fallbacks[0].name" }] });
});
