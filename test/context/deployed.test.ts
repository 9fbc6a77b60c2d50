import { describe, expect, test } from "vitest";
import { calls, sharedDeployment, TENANT, until, WIRINGS } from "../harness/index.js";
import { factsIn, isSummaryRequest, tokensOf } from "./stage.js";

const WINDOW = 2000;
const OVERFLOW = { error: { status: 400, code: "context_length_exceeded", message: "Too long." } };
const summarises = ({ body }) => isSummaryRequest({ system: body.messages[0].content });

describe(WIRINGS.at(-1), () => {
  const config = { tenantTools: { "*": ["read", "re*", "forget"] }, contextTokens: { stated: WINDOW } };
  const runnel = sharedDeployment(WIRINGS.at(-1), { leaseSeconds: 2, config });

  test("a chat of 500 messages against a small window never fails, and keeps a fact from its first", async () => {
    const agent = runnel.agent((request) => {
      const prompt_tokens = tokensOf({ system: "", messages: request.body.messages });
      if (prompt_tokens > WINDOW) return OVERFLOW;
      const asked = summarises(request) || request.messages.at(-1).content === "Which?";
      return { text: asked ? factsIn(request.raw) : "Noted.", usage: { prompt_tokens, completion_tokens: 5 } };
    });
    let answer = await runnel.client.ask(agent.spec, "The code is FACT-7391.");
    for (let n = 2; n <= 500; n++) {
      if (n === 250) await runnel.programs.executor.restart();
      const input = n === 500 ? "Which?" : `Message ${n}. ${"word ".repeat(40)}`;
      answer = await runnel.client.ask(agent.spec, input, { continues: answer.runId });
    }
    expect(answer.text).toBe("FACT-7391");
    expect((await runnel.client.thread(answer.runId)).messages).toHaveLength(1000);
  }, 240_000);

  test("a summary and a reply that a crash cuts off are asked for again byte for byte, memory included", async () => {
    const scope = { tenant: TENANT, principal: "ada" };
    await runnel
      .agent([calls(["remember", { fact: "FACT-tea" }]), { text: "Ok." }], { tools: ["remember"] })
      .run({ scope });
    const script = (request) => ({ text: "Words.", stall: agent.requests.length > 1 && request.tries === 0 });
    const agent = runnel.agent(script, { model: "stated", tools: ["remember"] });
    const { runId } = await agent.run({ scope, input: "word ".repeat(900) });
    const run = await agent.dispatch({ scope, input: "word ".repeat(400), continues: runId });
    for (const count of [2, 4]) {
      await until(() => agent.requests.length === count);
      await runnel.programs.executor.restart();
    }
    expect((await run.settled()).terminalState).toBe("completed");
    expect(agent.requests.map((it) => [summarises(it), it.tries, it.raw.includes("FACT-tea")])).toEqual([
      [false, 0, true],
      [true, 0, false],
      [true, 1, false],
      [false, 0, true],
      [false, 1, true],
    ]);
  });

  test("a skill is loaded, and a result in a blob is searched", async () => {
    const search = ({ raw }) =>
      calls(["read_tool_output", { handle: /handle ([\w:-]+)/.exec(raw)[1], pattern: "NEEDLE" }]);
    const agent = runnel.agent([calls(["load_skill", { name: "dig" }], "read"), search, { text: "Done." }], {
      tools: { read: () => `${"hay ".repeat(500_000)}NEEDLE${" hay".repeat(5000)}` },
      skills: [{ name: "dig", description: "How to dig.", body: "Search." }],
    });
    await agent.run();
    expect(agent.results).toEqual([
      "Search.",
      expect.not.stringContaining("NEEDLE"),
      expect.stringContaining("At 2000000"),
    ]);
  });

  test("a tenant cannot publish a tool that it is not permitted, or learn which others there are", async () => {
    const { secret } = await runnel.client.createKey({ tenant: TENANT });
    const publishing = runnel
      .connect({ key: secret })
      .publish({ name: "a", model: "m", tools: ["read", "write", "none", "rest"] });
    const { problems } = await publishing.catch((error) => error);
    expect(problems.map(({ message }) => message)).toEqual([
      'this tenant is not permitted the tool "write"',
      'this tenant is not permitted the tool "none"',
      expect.not.stringContaining("destructive"),
    ]);
  });
});
