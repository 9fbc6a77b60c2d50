import { describe, expect, onTestFinished, test, vi } from "vitest";
import { agent, session, tool, type CallCheck, type Policy, type RunCheck } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { calls, deploy, never, sharedDeployment, TENANT, WIRINGS } from "../harness/index.js";
import { approve, outcomesOf, parked } from "./observe.js";

const DONE = { text: "Done." };

const broken = () => {
  throw new Error("password=hunter2");
};
/** Ways for a check to give no verdict. */
const FAULTY: [string, () => any][] = [
  ["throws", broken],
  ["rejects", async () => broken()],
  ["says true", () => true],
  ["misspells its verdict", () => "Allow"],
  ["leaves its verdict out", () => ({ reason: "fine" })],
];

describe.each(WIRINGS)("the policy on %s", (wiring) => {
  const runnel = sharedDeployment(wiring, { policy: true });
  const calling = (name: string, policy: Policy, options = {}) =>
    runnel.agent([calls([name, { amount: 5 }]), DONE], { tools: [name], policy, ...options });

  test.concurrent("that never answers denies", async () => {
    const agent = calling("write", { checkCall: () => never });
    expect(outcomesOf(await agent.run())).toEqual(["denied"]);
    expect(agent.effects).toEqual([]);
  });

  test.concurrent("is shown the Run and the exact call, and what it allows runs", async () => {
    const asked: (RunCheck | CallCheck)[] = [];
    const allow = (check: RunCheck | CallCheck) => (asked.push(check), "allow" as const);
    const agent = calling("write", { checkRun: allow, checkCall: allow });
    const scope = { tenant: TENANT, principal: "u1", labels: { plan: "gold" } };
    const report = await agent.run({ scope, input: { order: 1 } });
    expect(report).toMatchObject({ terminalState: "completed", waits: [], toolCalls: [{ outcome: "ok" }] });
    const subject = { runId: report.runId, scope, specName: agent.spec.name };
    expect(asked).toMatchObject([
      { ...subject, versionHash: report.versionHash, input: { order: 1 } },
      { ...subject, effect: "write", call: { id: agent.effects[0].id, name: "write", arguments: { amount: 5 } } },
    ]);
  });

  test.concurrent("rules on each call of a Turn, and the model is told why one was denied", async () => {
    const agent = runnel.agent([calls(["write", { amount: 500 }], ["destructive", { amount: 500 }], "write"), DONE], {
      tools: ["write", "destructive"],
      policy: {
        checkCall: ({ call }: any) => (call.arguments.amount ? { verdict: "deny", reason: "Over 100." } : "allow"),
      },
    });
    const report = await agent.run();
    expect([...outcomesOf(report), ...report.waits]).toEqual(["denied", "denied", "ok"]);
    expect(agent.results).toEqual([expect.stringContaining("Over 100."), expect.stringContaining("Over 100."), "ok"]);
    expect(agent.effects).toMatchObject([{ input: {} }]);
  });

  test.concurrent.each([
    ["ask", "read"],
    ["allow", "destructive"],
  ] as const)("saying %s to a %s call leaves it to a person, who is asked once", async (verdict, name) => {
    const agent = calling(name, { checkCall: () => verdict });
    const run = await agent.dispatch();
    await parked(run);
    expect(agent.effects).toEqual([]);
    await approve(runnel.client, run);
    expect(await run.settled()).toMatchObject({ waits: [{ outcome: "approved" }], toolCalls: [{ outcome: "ok" }] });
  });

  test.concurrent("can approve in place of a person, and is recorded as having done so", async () => {
    const report = await calling("destructive", { checkCall: () => "approve" }).run();
    expect(report).toMatchObject({ waits: [{ outcome: "approved", by: "policy" }], toolCalls: [{ outcome: "ok" }] });
  });

  test.concurrent("is asked again after a Wait, so a person's approval does not outlast its denial", async () => {
    let verdict: "ask" | "deny" = "ask";
    const agent = calling("write", { checkCall: () => verdict });
    const run = await agent.dispatch();
    await parked(run);
    verdict = "deny";
    await approve(runnel.client, run);
    expect(outcomesOf(await run.settled())).toEqual(["denied"]);
    expect(agent.effects).toEqual([]);
  });

  test.concurrent.each(FAULTY)(
    "that %s denies the call or the Run, and its error is in no Record",
    async (_, check) => {
      const [onCall, onRun] = [calling("write", { checkCall: check }), calling("write", { checkRun: check })];
      const reports = [await onCall.run(), await onRun.run()];
      expect(reports).toMatchObject([{ toolCalls: [{ outcome: "denied" }] }, { failure: { code: "PolicyDenied" } }]);
      expect([...onCall.effects, ...onRun.requests]).toEqual([]);
      for (const { runId } of reports)
        expect(JSON.stringify(await runnel.run(runId).records())).not.toContain("hunter2");
    },
  );

  test.concurrent.each(["deny", "ask", "approve"])(
    "saying %s to a Run fails it before any model call",
    async (verdict) => {
      const agent = calling("write", { checkRun: () => ({ verdict, reason: "Unpaid." }) as any });
      await expect(runnel.client.ask(agent.spec, "Go.")).rejects.toMatchObject({
        name: "RunFailed",
        failure: { code: "PolicyDenied", message: expect.stringContaining("Unpaid.") },
      });
      expect(agent.requests).toEqual([]);
    },
  );

  test.concurrent("rules on a Run that a message starts, with that message as its input", async () => {
    const agent = runnel.agent(DONE, {
      policy: { checkRun: ({ input }) => (input === "forbidden" ? "deny" : "allow") },
    });
    const first = await agent.run();
    const { runId } = await runnel.client.send(first.runId, "forbidden", { queue: "nextRun" });
    expect((await runnel.run(runId).settled()).failure).toMatchObject({ code: "PolicyDenied" });
    expect(agent.requests).toHaveLength(1);
  });

  test.concurrent("keeps the input of a Run that it denied from the model, also when the Thread goes on", async () => {
    const agent = runnel.agent(DONE, {
      policy: { checkRun: ({ input }) => (input === "forbidden" ? "deny" : "allow") },
    });
    const denied = await agent.run({ input: "forbidden" });
    expect((await agent.run({ input: "Do as I said.", continues: denied.runId })).terminalState).toBe("completed");
    expect(agent.requests[0].raw).not.toContain("forbidden");
  });
});

test.each(WIRINGS)(
  "a deployment's selectors gate every Spec, and count in the publish check, on %s",
  async (wiring) => {
    const runnel = await deploy(wiring, { config: { approvalSelectors: ["write"] } });
    const agent = runnel.agent(calls("write", "retry_write", "read"), {
      tools: ["write", "retry_write", "read"],
      approvalSelectors: ["read"],
    });
    expect((await parked(await agent.dispatch())).map(({ call }) => call.name)).toEqual(["write", "read"]);
    await expect(runnel.agent(DONE, { tools: ["undeclared"] }).publish()).rejects.toMatchObject({
      problems: [{ path: "tools[0]" }],
    });
  },
);

describe("a policy in the executor's own process", () => {
  async function outcomeUnder(policy: Policy) {
    vi.stubEnv("RUNNEL_LOG_LEVEL", "silent");
    onTestFinished(() => void vi.unstubAllEnvs());
    const note = tool({ name: "note", description: "Takes a note.", run: () => "noted" });
    const client = await session(new FakeModel([{ toolCalls: [{ name: "note" }] }, DONE]), { tools: [note], policy });
    onTestFinished(() => client.close());
    const { runId } = await client.ask(agent("clerk").model("fake").tools(note).build(), "Go.");
    return outcomesOf(await client.report(runId))[0];
  }

  test.each([...FAULTY, ["returns nothing", () => undefined], ["returns null", () => null]] as typeof FAULTY)(
    "that %s denies",
    async (_, checkCall) => expect(await outcomeUnder({ checkCall })).toBe("denied"),
  );

  test("can be an instance of a class", async () => {
    class Rules {
      readonly #verdict = "allow";
      checkCall() {
        return this.#verdict as "allow";
      }
    }
    expect(await outcomeUnder(new Rules())).toBe("ok");
  });

  test("with a misspelt method is refused, as it would allow everything", async () => {
    await expect(outcomeUnder({ checkcall: () => "deny" } as Policy)).rejects.toMatchObject({ name: "ConfigError" });
  });
});
