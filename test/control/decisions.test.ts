import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { ResumeRequest } from "../../gen/runnel/v1/runnel.js";
import { calls, sharedDeployment, TENANT, WIRINGS } from "../harness/index.js";
import { rawGateway } from "./raw-gateway.js";
import { endOf, harmless, outcomesOf, parked } from "./observe.js";

const DONE = { text: "Done." };

describe.each(WIRINGS)("decisions on %s", (wiring) => {
  const runnel = sharedDeployment(wiring);

  async function waitingFor(...wanted: Parameters<typeof calls>) {
    const tools = ["destructive", "ask_question", "wait_for_event", "sleep"];
    const agent = runnel.agent([calls(...wanted), DONE], { tools });
    const run = await agent.dispatch();
    const waitIds = (await parked(run)).map(({ id }) => id);
    const resume = (decision: object) => runnel.client.resume(run.id, decision);
    return { agent, run, waitIds, resume, refusal: (decision: object) => harmless(run, () => resume(decision)) };
  }

  test("a malformed decision on an approval is refused and leaves it open", async () => {
    const { agent, run, waitIds, resume, refusal } = await waitingFor("destructive");
    const [waitId] = waitIds;
    for (const decision of [
      {},
      { approved: true },
      { waitId },
      { waitId, payload: "yes" },
      { waitId, approved: "false" },
      { waitId, approved: 1 },
      { waitId, approved: null },
      { waitId, aproved: true },
      { waitId, approved: true, payload: { amount: 1 } },
      { waitId, approved: true, event: "paid" },
      { event: "paid", approved: true },
      { waitId, approved: true, by: "a\0b" },
      { waitId, approved: true, by: "x".repeat(257) },
    ]) {
      expect(await refusal(decision), JSON.stringify(decision)).toBe("InvalidArgument");
    }
    expect(agent.effects).toEqual([]);
    await resume({ waitId, approved: true });
    expect(outcomesOf(await run.settled())).toEqual(["ok"]);
  });

  test("a malformed answer to a question, an event or a time is refused", async () => {
    const { run, waitIds, refusal } = await waitingFor(
      ["ask_question", { question: "Which?" }],
      ["wait_for_event", { event: "paid" }],
      ["sleep", { seconds: 3600 }],
    );
    const [question, event, time] = waitIds;
    for (const decision of [
      { payload: "for which Wait?" },
      { waitId: question },
      { waitId: question, approved: true },
      { waitId: question, payload: "this", event: "paid" },
      { waitId: event, approved: true },
      { waitId: event, event: "shipped" },
      { waitId: time },
      { waitId: time, approved: true },
      { event: "x".repeat(257) },
    ]) {
      expect(await refusal(decision), JSON.stringify(decision)).toBe("InvalidArgument");
    }

    const gateway = rawGateway(runnel);
    for (const payload of [{ json: "{broken" }, { text: "both", json: "1" }]) {
      const request = ResumeRequest.create({ runId: run.id, waitId: question, payload });
      expect(await harmless(run, () => gateway.resume(request))).toBe("InvalidArgument");
    }
  });

  test("an id that is not one of this Run's Waits decides nothing, here or where it is from", async () => {
    const [own, other] = [await waitingFor("destructive"), await waitingFor("destructive")];
    const [wait] = await parked(own.run);
    for (const waitId of [other.waitIds[0], wait.call.id, `${own.run.id}:w999`, `${wait.id} `, "*"])
      expect(await own.refusal({ waitId, approved: true }), waitId).toBe("WaitNotFound");
    expect(await parked(other.run)).toHaveLength(1);
    for (const runId of [randomUUID(), "*", ""])
      expect(await endOf(runnel.client.resume(runId, { waitId: wait.id, approved: true }))).toBe("RunNotFound");
  });

  test("another tenant cannot decide, steer or stop, and is not told whose Run it is", async () => {
    const { run, waitIds } = await waitingFor("destructive");
    const stranger = runnel.connect({ scope: { tenant: "other" } });
    for (const command of [
      () => stranger.resume(run.id, { waitId: waitIds[0], approved: true }),
      () => stranger.resume(run.id, { event: "paid" }),
      () => stranger.send(run.id, "Hello."),
      () => stranger.send(run.id, "Hello.", { queue: "nextRun" }),
      () => stranger.interrupt(run.id),
    ]) {
      expect(await harmless(run, command)).toBe("AccessDenied");
      expect(await command().catch(String)).not.toContain(TENANT);
    }
  });

  test.each([true, false])(
    "approved: %s can be repeated but not contradicted, also after settlement",
    async (approved) => {
      const { agent, run, waitIds, resume, refusal } = await waitingFor("destructive", "destructive");
      const [last, waitId] = waitIds;
      await resume({ waitId, approved, by: "first" });
      const repeatAndContradict = async () => {
        expect(await refusal({ waitId, approved, by: "second" })).toBe("ok");
        expect(await refusal({ waitId, approved: !approved })).toBe("AlreadyDecided");
      };
      await parked(run);
      await repeatAndContradict();
      await resume({ waitId: last, approved: false });
      expect((await run.settled()).waits[1].by).toBe("first");
      await repeatAndContradict();
      expect(agent.effects).toHaveLength(approved ? 1 : 0);
    },
  );

  test("an answer can be repeated but not changed", async () => {
    const { agent, run, waitIds, resume, refusal } = await waitingFor(["ask_question", { question: "Which?" }]);
    const [waitId] = waitIds;
    await resume({ waitId, payload: "blue" });
    await run.settled();
    expect(await refusal({ waitId, payload: "blue" })).toBe("ok");
    expect(await refusal({ waitId, payload: "red" })).toBe("AlreadyDecided");
    expect(agent.results).toEqual(["blue"]);
  });

  test("of contradictory decisions sent at once, one side wins whole", async () => {
    const { agent, run, waitIds, resume } = await waitingFor("destructive");
    const sides = Array.from({ length: 20 }, (_, index) => index % 2 === 0);
    const ends = await Promise.all(sides.map((approved) => endOf(resume({ waitId: waitIds[0], approved }))));
    const won = (await run.settled()).waits[0].outcome === "approved";
    expect(ends).toEqual(sides.map((approved) => (approved === won ? "ok" : "AlreadyDecided")));
    expect(await run.records("wait_closed")).toHaveLength(1);
    expect(agent.effects).toHaveLength(won ? 1 : 0);
  });

  test("an approval cannot be given ahead of its Wait, nor to a Run that has ended", async () => {
    const run = await runnel.agent({ stall: true }).dispatch();
    const { seq } = await run.record("model_call_started");
    const decide = () => runnel.client.resume(run.id, { waitId: `${run.id}:w${seq + 2}`, approved: true });
    expect(await harmless(run, decide)).toBe("RunNotSuspended");
    expect(await harmless(run, () => runnel.client.resume(run.id, { payload: "early" }))).toBe("RunNotSuspended");

    await runnel.client.interrupt(run.id);
    await run.settled();
    expect(await harmless(run, decide)).toBe("RunNotSuspended");
    expect(await harmless(run, () => runnel.client.resume(run.id, { event: "paid" }))).toBe("RunNotSuspended");
  });
});
