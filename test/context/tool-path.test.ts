import { describe, expect, test } from "vitest";
import { agent, CallLost, file, image, parts, tool, workflow } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { sessions } from "./stage.js";

const open = sessions();
const calling = (name) =>
  new FakeModel(({ messages }) => (messages.length === 1 ? { toolCalls: [{ name }] } : { text: "Done." }));
const toolOf = (name, run = () => "ok", options = {}) =>
  tool({ name, description: name, effect: "read", run, ...options });

describe("a tenant's tools", () => {
  const tools = ["orders_find", "orders_list", "refund"].map((name) => toolOf(name));
  const spec = agent("a")
    .model("fake")
    .tools(...tools)
    .build();

  test.each([
    ["acme", { acme: ["orders_*"], "*": ["refund"] }, ["orders_find", "orders_list"]],
    ["other", { acme: ["orders_*"], "*": ["refund"] }, ["refund"]],
    ["constructor", { acme: ["*"] }, []],
  ])("are those offered, permitted and granted: %s", async (tenant, tenantTools, shown) => {
    const model = calling("refund");
    const s = await open(model, { tools, tenantTools, tenant });
    const { runId } = await s.ask(spec, "Go.");
    expect(model.requests[0].tools.map(({ name }) => name)).toEqual(shown);
    expect((await s.report(runId)).toolCalls[0].outcome).toBe(shown.includes("refund") ? "ok" : "rejected");
  });
});

describe("parts", () => {
  const picture = image(Buffer.alloc(3_000_000, 7), "image/png");
  const paper = file(Buffer.from("%PDF"), "application/pdf", "a.pdf");

  test("reach the model from an input and from a tool, and come back from the thread as they went in", async () => {
    const model = calling("shoot");
    const s = await open(model, { tools: [toolOf("shoot", () => parts("Here.", picture))] });
    const { runId } = await s.ask(agent("a").model("fake").tools("shoot").build(), parts("Read this.", paper));
    expect(model.requests[1].messages).toMatchObject([
      { content: "Read this.\n[file a.pdf, application/pdf]", parts: [{ text: "Read this." }, paper] },
      {},
      { content: "Here.\n[image, image/png]", parts: [{ text: "Here." }, picture] },
    ]);
    expect((await s.thread(runId)).messages[0].content).toEqual(parts("Read this.", paper));
  });

  test("pass from a tool Step to an agent Step", async () => {
    const model = new FakeModel([{ text: "A cat." }]);
    const s = await open(model, { tools: [toolOf("shoot", () => parts(picture))] });
    const flow = workflow("w")
      .tool("shot", "shoot")
      .agent("look", agent("a").model("fake"), ({ steps }) => steps.shot);
    await s.ask(flow.build(), {});
    expect(model.requests[0].messages[0].parts).toEqual([picture]);
  });

  test("that are malformed are refused by their path", async () => {
    const broken = parts({ ...paper, data: "not base64" });
    const s = await open(calling("shoot"), { tools: [toolOf("shoot", () => broken)] });
    const spec = agent("a").model("fake").tools("shoot").build();
    await expect(s.ask(spec, broken)).rejects.toThrow("$parts.0.data: must be base64");
    const { runId } = await s.ask(spec, "Go.");
    expect((await s.report(runId)).toolCalls).toMatchObject([
      { outcome: "error", result: expect.stringContaining("base64") },
    ]);
  });
});

test.each([
  ["report", { outcome: "unknown", starts: 1, result: expect.stringMatching(/^Cut off\. .*unknown/) }],
  ["retry", { outcome: "unknown", starts: 5 }],
])("a call that is lost takes its onCrash: %s", async (onCrash, expected) => {
  const lose = () => Promise.reject(new CallLost("Cut off."));
  const s = await open(calling("pay"), { tools: [toolOf("pay", lose, { effect: "write", onCrash })] });
  const { runId } = await s.ask(agent("a").model("fake").tools("pay").build(), "Go.");
  expect((await s.report(runId)).toolCalls).toMatchObject([expected]);
});
