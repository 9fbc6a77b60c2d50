import { execFileSync } from "node:child_process";
import { describe, expect, onTestFinished, test } from "vitest";
import { calls, collect, gate, sharedDeployment, until, WIRINGS } from "../harness/index.js";

const MIB = 1024 * 1024;
const WORDS = ["One. ", "Two. ", "Three."];

async function take(iterator, count) {
  const items = [];
  while (items.length < count) items.push((await iterator.next()).value);
  await iterator.return();
  return items;
}

describe.each(WIRINGS)("%s", (wiring) => {
  const runnel = sharedDeployment(wiring);

  /** Three Turns. The second fails once, after it has said something else. */
  const talker = (pause = async () => {}) =>
    runnel.agent(
      async ({ turn, tries }) => {
        await pause();
        if (turn === 1 && tries === 0) return { text: "Taken back.", cut: true };
        return { text: [...WORDS[turn]], ...(turn < 2 && calls("read", "write")) };
      },
      { tools: { read: pause, write: pause }, limits: { retryBackoffSeconds: 0 } },
    );

  test("for every cut of a settled Run, what was read and what is resumed make the whole", async () => {
    const run = await talker().dispatch();
    await run.settled();
    const whole = await run.records();
    for (let cut = 0; cut <= whole.length; cut++) {
      const read = await take(runnel.client.stream(run.id), cut);
      expect([...read, ...(await collect(runnel.client.stream(run.id, { after: cut })))]).toEqual(whole);
    }
    expect(await collect(runnel.client.stream(run.id, { after: whole.length + 100 }))).toEqual([]);
    for (let cut = 0; cut <= WORDS.length; cut++) {
      const text = runnel.client.streamText(run.id);
      const read = await take(text, cut);
      expect([...read, ...(await collect(runnel.client.streamText(run.id, { after: text.seq })))]).toEqual(WORDS);
    }
  });

  test("readers who join a live Run at every point, with every cut, all get the rest of it", async () => {
    const [streams, texts] = [[], []];
    const dispatched = talker(async () => {
      const run = await dispatched;
      const { headSeq } = await run.status();
      for (let after = 0; after <= headSeq + 2; after++) {
        streams.push([after, collect(runnel.client.stream(run.id, { after }))]);
        texts.push([after, collect(runnel.client.streamText(run.id, { after }))]);
      }
    }).dispatch();
    const run = await dispatched;
    await run.settled();
    const whole = await run.records();
    const spoken = whole.filter(({ type, outcome }) => type === "model_call_finished" && outcome === "ok");
    for (const [after, read] of streams) expect(await read).toEqual(whole.slice(after));
    for (const [after, read] of texts) expect(await read).toEqual(WORDS.filter((_, n) => spoken[n].seq > after));
  });

  test("a reader who resumes past the end of a live Run is let go at settlement", async () => {
    const stall = gate();
    const agent = runnel.agent({ text: "Done.", stall });
    const run = await agent.dispatch();
    const read = collect(runnel.client.stream(run.id, { after: 1000 }));
    await until(() => agent.requests.length);
    stall.open();
    expect(await read).toEqual([]);
  });

  test("streamText gives the words and then the failure, also to a reader who resumes after it", async () => {
    const agent = runnel.agent([{ text: "Trying.", ...calls("read") }, { error: { status: 400 } }], {
      tools: ["read"],
    });
    const { id } = await agent.dispatch();
    const failed = { name: "RunFailed", runId: id, failure: { code: "ModelRejectedRequest" } };
    const text = runnel.client.streamText(id);
    expect((await text.next()).value).toBe("Trying.");
    await expect(text.next()).rejects.toMatchObject(failed);
    await expect(collect(runnel.client.streamText(id, { after: 1000 }))).rejects.toMatchObject(failed);
    const late = await runnel.agent({ stall: true }).dispatch({ deadlineSeconds: 0.1 });
    await expect(collect(runnel.client.streamText(late.id))).rejects.toMatchObject({
      name: "RunAborted",
      terminalState: "timed_out",
    });
  });

  test(
    "readers who stop reading delay nobody, cost bounded memory, and miss nothing",
    { timeout: 120_000 },
    async () => {
      const [READERS, CALLS, BYTES] = [30, 250, 200_000];
      const residentBytes = () =>
        1024 * Number(execFileSync("ps", ["-o", "rss=", "-p", `${runnel.programs.gateway.pid}`]));
      const stall = gate();
      const agent = runnel.agent(
        { ...calls(...Array(CALLS).fill("write")), stall },
        { tools: { write: () => "x".repeat(BYTES) }, limits: { maxTurns: 1 } },
      );
      const run = await agent.dispatch();
      // They share a connection with the reader who keeps up.
      const client = runnel.connect();
      onTestFinished(() => client.close());
      const stalled = Array.from({ length: READERS }, () => client.stream(run.id));
      await Promise.all(stalled.map((reader) => reader.next()));
      const before = residentBytes();
      stall.open();

      const seqs = (await collect(client.stream(run.id))).map(({ seq }) => seq);
      expect(agent.effects).toHaveLength(CALLS);
      expect((residentBytes() - before) / MIB).toBeLessThan((READERS * CALLS * BYTES) / MIB / 3);
      expect((await collect(stalled[0])).map(({ seq }) => seq)).toEqual(seqs.slice(1));
    },
  );
});
