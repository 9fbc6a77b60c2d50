import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { calls, deploy, gate, sharedDeployment, until, WIRINGS } from "../harness/index.js";
import type { Deployment, Run, Turn } from "../harness/index.js";
import { endOf, harmless, heardBy, parked, started } from "./observe.js";

const DONE = { text: "Done." };
const REJECTED = { error: { status: 400 } };
const QUEUES = ["steer", "followUp", "nextRun"] as const;

type Queue = (typeof QUEUES)[number];

/** Sends one message, and later tells what became of it, having checked that it is in exactly one place. */
async function sendAndTrace({ client }: Deployment, run: Run, text: string, queue: Queue) {
  const sent = await client.send(run.id, text, { queue }).catch((error) => error);
  return async (): Promise<string> => {
    const runId = sent instanceof Error ? run.id : sent.runId;
    for await (const _ of client.stream(runId));
    const delivered = (await client.thread(runId)).messages.filter(({ content }) => content === text);
    const undelivered = (await client.status(runId)).undelivered.filter(({ message }) => message === text);
    if (sent instanceof Error) {
      expect([sent.name, ...delivered, ...undelivered]).toEqual(["RunSettled"]);
      return "refused";
    }
    expect([...delivered, ...undelivered]).toMatchObject([delivered[0] ? { runId } : { entryId: sent.entryId }]);
    return `${delivered[0] ? "delivered" : "undelivered"} ${runId === run.id ? "here" : "next"}`;
  };
}

describe.each(WIRINGS)("messages on %s", (wiring) => {
  const runnel = sharedDeployment(wiring);

  /** A Run held in its first model call. Every later call says "Done.". */
  async function thinking(first: Turn = DONE, options = {}) {
    const reply = gate();
    const agent = runnel.agent(() => (agent.requests.length === 1 ? reply.then(() => first) : DONE), options);
    const run = await agent.dispatch();
    await until(() => agent.requests.length);
    return { agent, run, reply };
  }

  test("a steer reaches the next model call, a follow-up the end, and a nextRun message the next Run", async () => {
    const writing = gate();
    const agent = runnel.agent([calls("write"), DONE], { tools: { write: () => writing } });
    const run = await agent.dispatch({ scope: { principal: "u1", labels: { plan: "gold" } } });
    await started(agent);
    const send = (text: string, queue?: Queue) => runnel.client.send(run.id, text, { queue });
    const next = await send("next", "nextRun");
    const sent = [await send("follow", "followUp"), await send("steer 1"), await send("steer 2", "steer")];
    expect((await run.status()).undelivered).toMatchObject(sent.map(({ entryId }) => ({ entryId })));
    const successor = runnel.run(next.runId);
    expect(await successor.status()).toMatchObject({
      lifecycle: "queued",
      threadId: run.id,
      scope: { principal: "u1", labels: { plan: "gold" } },
      queuedReason: expect.stringContaining(run.id),
    });

    writing.open();
    expect((await successor.settled()).terminalState).toBe("completed");
    expect(await run.status()).toMatchObject({ terminalState: "completed", turns: 3, undelivered: [] });
    expect(agent.requests.map(({ messages }) => messages.at(-1)!.content)).toEqual([
      "Go.",
      "steer 2",
      "follow",
      "next",
    ]);
    expect(agent.requests[1].messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool", "user", "user"]);
    expect(heardBy(agent)).toEqual(["Go.", "steer 1", "steer 2", "follow", "next"]);
  });

  test("a steer during the last model call gets a Turn of its own", async () => {
    const { agent, run, reply } = await thinking({ text: "Too soon." });
    await runnel.client.send(run.id, { colour: "blue" });
    reply.open();
    await run.settled();
    expect(heardBy(agent)).toEqual(["Go.", '{"colour":"blue"}']);
    expect((await runnel.client.answer(run.id)).text).toBe("Done.");
  });

  test("nextRun messages sent before the next Run begins all go to it, in order", async () => {
    const { agent, run, reply } = await thinking();
    const first = await runnel.client.send(run.id, "one", { queue: "nextRun" });
    const second = await runnel.client.send(run.id, "two", { queue: "nextRun" });
    expect(second.runId).toBe(first.runId);
    reply.open();
    await runnel.run(first.runId).settled();
    expect(heardBy(agent)).toEqual(["Go.", "one", "two"]);
    expect(agent.requests).toHaveLength(2);
  });

  test.each([
    ["completed", DONE],
    ["failed", REJECTED],
  ])("a %s Run refuses a steer and a follow-up, and passes each nextRun message down its Thread", async (_, last) => {
    const { agent, run, reply } = await thinking(last);
    reply.open();
    await run.settled();
    for (const queue of ["steer", "followUp"] as const)
      expect(await harmless(run, () => runnel.client.send(run.id, "late", { queue }))).toBe("RunSettled");

    const runIds = [run.id];
    for (const text of ["one", "two"]) {
      const { runId } = await runnel.client.send(run.id, text, { queue: "nextRun" });
      runIds.push((await runnel.run(runId).settled()).runId);
    }
    expect((await runnel.client.thread(runIds[2])).runIds).toEqual(runIds);
    expect(heardBy(agent)).toEqual(["Go.", "one", "two"]);
  });

  test.each(QUEUES)("after an interrupt, %s leads to the next Run, before and after settlement", async (queue) => {
    const writing = gate();
    const agent = runnel.agent([calls("write"), DONE], { tools: { write: () => writing.then(() => "ok") } });
    const run = await agent.dispatch();
    await started(agent);
    const before = await runnel.client.send(run.id, "before");
    await runnel.client.interrupt(run.id);
    const stopping = await runnel.client.send(run.id, "stopping", { queue });
    expect((await run.status()).lifecycle).toBe("stopping");
    writing.open();
    await runnel.run(stopping.runId).settled();
    const settled = await runnel.client.send(run.id, "settled", { queue });
    await runnel.run(settled.runId).settled();

    expect((await runnel.client.thread(settled.runId)).runIds).toEqual([run.id, stopping.runId, settled.runId]);
    expect(heardBy(agent)).toEqual(["Go.", "stopping", "settled"]);
    expect(agent.results).toEqual(["ok"]);
    expect((await run.status()).undelivered).toEqual([{ entryId: before.entryId, queue: "steer", message: "before" }]);
  });

  test.each(QUEUES)(
    "a message to %s repeated under its key is delivered once, whenever the repeat comes",
    async (queue) => {
      const { agent, run, reply } = await thinking();
      const send = (text = "once") => runnel.client.send(run.id, text, { queue, idempotencyKey: "k" });
      const [first, ...repeats] = await Promise.all([send(), send(), send()]);
      reply.open();
      await runnel.run(first.runId).settled();
      expect([...repeats, await send()]).toEqual([first, first, first]);
      expect(await harmless(run, () => send("other"))).toBe("IdempotencyConflict");
      expect(heardBy(agent)).toEqual(["Go.", "once"]);
      expect((await runnel.client.list({ threadId: run.id })).runs).toHaveLength(queue === "nextRun" ? 2 : 1);
    },
  );

  test("a message that the limit on Turns leaves no room for is shown as undelivered", async () => {
    const { run, reply } = await thinking(DONE, { limits: { maxTurns: 1 } });
    const trace = await sendAndTrace(runnel, run, "more", "followUp");
    reply.open();
    expect(await trace()).toBe("undelivered here");
  });

  test("a message does not answer a question, and is delivered after the answer", async () => {
    const agent = runnel.agent([calls(["ask_question", { question: "Which?" }]), DONE], { tools: ["ask_question"] });
    const run = await agent.dispatch();
    const waits = await parked(run);
    await runnel.client.send(run.id, "red");
    expect(await parked(run)).toEqual(waits);
    await runnel.client.resume(run.id, { payload: "blue" });
    await run.settled();
    expect(agent.requests[1].messages.slice(2).map(({ content }) => content)).toEqual(["blue", "red"]);
  });

  test("a message with an unknown queue or option is refused", async () => {
    const { run } = await thinking();
    for (const options of [{ queue: "later" }, { qeue: "steer" }, { idempotencyKey: "k".repeat(2000) }])
      expect(await harmless(run, () => runnel.client.send(run.id, "x", options as any))).toBe("InvalidArgument");
  });

  describe.each([
    { ending: "completion", last: DONE, early: "delivered here", late: "refused" },
    { ending: "failure", last: REJECTED, early: "undelivered here", late: "refused" },
    { ending: "an interrupt", last: undefined, early: "undelivered here", late: "delivered next" },
  ])("a message that races $ending", ({ last, early, late }) => {
    test.each(QUEUES)("to %s is delivered once, refused or shown as undelivered", async (queue) => {
      /** `leadMs` is how far the message is ahead of the ending. */
      const race = async (leadMs: number) => {
        const { agent, run, reply } = await thinking(last);
        const end = async () => (last ? reply.open() : runnel.client.interrupt(run.id));
        const send = () => sendAndTrace(runnel, run, "racer", queue);
        let trace;
        if (leadMs === Infinity) trace = await send().finally(end);
        else if (leadMs === -Infinity) trace = await end().then(() => run.settled().then(send));
        else
          [trace] = await Promise.all([sleep(Math.max(0, -leadMs)).then(send), sleep(Math.max(0, leadMs)).then(end)]);
        const fate = await trace();
        expect(heardBy(agent)).toEqual(fate.startsWith("delivered") ? ["Go.", "racer"] : ["Go."]);
        return fate;
      };
      const fates = queue === "nextRun" ? ["delivered next", "delivered next"] : [early, late];
      expect([await race(Infinity), await race(-Infinity)]).toEqual(fates);
      for (const leadMs of [-6, -4, -2, -1, 0, 1, 2]) expect(fates).toContain(await race(leadMs));
    });
  });

  test("messages that race a crash are each delivered once", async () => {
    const runnel = await deploy(wiring, { leaseSeconds: 3 });
    const over = gate();
    const agent = runnel.agent({ ...DONE, stall: over });
    const run = await agent.dispatch();
    await until(() => agent.requests.length);
    const { executor, log, gateway } = runnel.programs;

    let restarted = false;
    const traces = [];
    const keepSending = async (queue: Queue) => {
      for (let count = 0; !restarted; count++) {
        traces.push([queue, await sendAndTrace(runnel, run, `${queue} ${count}`, queue)]);
        await sleep(count < 50 ? 0 : 100);
      }
    };
    const sending = Promise.all(QUEUES.map(keepSending));
    await until(() => traces.length > 10);
    await Promise.all([...new Set([executor, log, gateway])].map((program) => program.restart()));
    restarted = true;
    await sending;
    over.open();

    for (const [queue, trace] of traces)
      expect(await trace()).toBe(queue === "nextRun" ? "delivered next" : "delivered here");
    expect(heardBy(agent)).toHaveLength(1 + traces.length);
    expect(await endOf(runnel.client.send(run.id, "late"))).toBe("RunSettled");
  });
});
