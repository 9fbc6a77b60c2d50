import { connect } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { agent, anthropic, openai, openaiCompatible, session } from "../../sdk/index.js";
import { CLIENTS, saying, sending } from "./calling.js";
import { startProvider } from "./provider.js";
import { chatEvents, PROTOCOLS } from "./streams.js";

const usage = { input: 1000, cacheRead: 20_000, cacheWrite: 3000, output: 500, reasoning: 200 };
const HAIKU = "claude-haiku-4-5";
const capped = (model, maxCost = 1) => agent("a").model(model).limits({ maxCost }).build();

async function start(clientsAt, options = {}, handler = saying({ text: ["ok"], usage })) {
  const provider = await startProvider(handler);
  const client = await session(
    clientsAt(provider.baseUrl),
    typeof options === "function" ? options(provider) : options,
  );
  onTestFinished(() => client.close().finally(provider.close));
  const reportOf = async (spec) => client.report((await client.ask(spec, "hi")).runId);
  return { client, reportOf, requests: provider.requests };
}

test.each(PROTOCOLS)("the same usage through %s gives the same totals", async (protocol) => {
  const prices = { m: { input: 3, cacheRead: 0.3, cacheWrite: 3.75, output: 15 } };
  const { reportOf } = await start((baseUrl) => CLIENTS[protocol]({ baseUrl }), { prices });
  const { totals } = await reportOf(agent("a").model("m").build());
  // 0.003 + 0.006 + 0.01125 + 0.0075
  expect([totals.usage, totals.cost]).toEqual([usage, "0.02775"]);
});

test("a known provider's call has its list price, and its name in the report and the trace", async () => {
  const { client, reportOf } = await start((baseUrl) => anthropic({ baseUrl, provider: "anthropic", cache: "1h" }));
  const report = await reportOf(capped(HAIKU));
  // 0.001 + 0.002 + 0.006 for an hour's writes + 0.0025
  expect(report.modelCalls).toMatchObject([{ provider: "anthropic", cost: "0.0115" }]);
  expect(report.modelCalls[0].usage).toEqual(usage);
  await expect(client.publish(capped("claude-unheard-of"))).rejects.toThrow("has no price");
});

test("the operator's price comes before the list's, and a trace names who served the call", async () => {
  const prices = { "gpt-4o": { input: 1, cacheRead: 1, cacheWrite: 1, output: 2 } };
  const { client, reportOf } = await start((baseUrl) => openai({ baseUrl, provider: "azure" }), { prices });
  const report = await reportOf(capped("gpt-4o"));
  expect(report.totals.cost).toBe("0.025");
  expect(JSON.stringify(await client.trace(report.runId))).toContain('"ls_provider":"azure.ai.openai"');
});

test("a local server's model has no price, though a cloud beside it has one of that name", async () => {
  const { client, reportOf } = await start((baseUrl) => [
    openai({ baseUrl, provider: "openai" }),
    openaiCompatible({ baseUrl, models: ["gpt-4o"] }),
    anthropic({ baseUrl, provider: "anthropic", models: [HAIKU] }),
  ]);
  expect((await reportOf(agent("a").model("gpt-4o").build())).totals).toMatchObject({ usage, cost: null });
  await expect(client.publish(capped("gpt-4o"))).rejects.toThrow("has no price");
  for (const model of ["gpt-4o-mini", HAIKU]) expect((await reportOf(capped(model))).totals.cost).not.toBeNull();
});

test("list prices count towards maxCost", async () => {
  const handler = saying({ calls: [{ id: "c", name: "missing", arguments: "{}" }], usage });
  const { client, requests } = await start((baseUrl) => anthropic({ baseUrl, provider: "anthropic" }), {}, handler);
  await expect(client.ask(capped(HAIKU, 0.01), "hi")).rejects.toThrow("maxCost");
  expect(requests).toHaveLength(2);
});

test.each([
  [{ cost: 6.5e-7, is_byok: false }, "0.00000065"],
  [{ cost: 0.1, is_byok: true, cost_details: { upstream_inference_cost: 0.2 } }, "0.3"],
])("OpenRouter's own figure %j is the cost", async (stated, cost) => {
  const events = chatEvents({ text: ["ok"] });
  Object.assign(events.at(-2).usage, stated);
  const { reportOf } = await start(
    (baseUrl) => openaiCompatible({ baseUrl, provider: "openrouter" }),
    {},
    sending(events),
  );
  expect((await reportOf(capped("maker/unlisted"))).totals.cost).toBe(cost);
});

test("each name goes to the client that prefers it, and the rest to one that prefers none", async () => {
  const { reportOf, requests } = await start((baseUrl) => PROTOCOLS.map((it) => CLIENTS[it]({ baseUrl })));
  for (const model of ["gpt-5", "llama3", HAIKU]) await reportOf(agent("a").model(model).build());
  expect(requests.map(({ path }) => path)).toEqual(["/v1/responses", "/v1/chat/completions", "/v1/messages"]);
});

test("model calls leave through the runtime's http", async () => {
  const dialled = [];
  const options = ({ baseUrl }) => ({
    http: { dial: ({ port }) => (dialled.push(port === Number(new URL(baseUrl).port)), connect(port, "127.0.0.1")) },
  });
  const { reportOf } = await start((baseUrl) => openai({ baseUrl }), options);
  await reportOf(agent("a").model("m").build());
  expect(dialled).toEqual([true]);
});
