import { randomBytes, randomUUID } from "node:crypto";
import { describe, expect, onTestFinished, test } from "vitest";
import { agent, session } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { calls, collect, deploy, gate, sharedDeployment, until, WIRINGS, type Program } from "../harness/index.js";
import { endOf } from "./observe.js";
import { Viewer } from "./viewer.js";

const PRELOAD = new URL("memory-preload.mjs", import.meta.url).href;
const limits = { retryBackoffSeconds: 0 };
const noise = (length: number) => randomBytes(length / 2).toString("hex");

async function liveBytesOf(program: Program): Promise<number> {
  const from = program.output.length;
  process.kill(program.pid, "SIGUSR2");
  return Number((await until(() => /live bytes: (\d+)\n/.exec(program.output.slice(from))))[1]);
}

describe.each(WIRINGS)("watch on %s", (wiring) => {
  const runnel = sharedDeployment(wiring, { env: { NODE_OPTIONS: `--expose-gc --import ${PRELOAD}` } });

  test("after a failed call whose retry says something else, live and late readers end with the second", async () => {
    const tokens = Array.from({ length: 20 }, (_, index) => `wrong${index} `);
    const cut = gate();
    const agent = runnel.agent(
      ({ tries }) =>
        tries === 0
          ? { reasoning: "Hasty.", text: tokens, stall: cut, cut: true }
          : { reasoning: "Careful.", text: ["The ", "right ", "answer."] },
      { limits },
    );
    const run = await agent.dispatch();
    const live = new Viewer(runnel.client, run.id);
    await live.sees(tokens.join(""));
    expect(live.live.reasoning).toBe("Hasty.");
    const heldThen = [...live.events];
    cut.open();
    await live.ended;

    const [late, returning] = [new Viewer(runnel.client, run.id), new Viewer(runnel.client, run.id, heldThen)];
    for (const viewer of [live, late, returning])
      expect((await viewer.ended).live).toMatchObject({
        text: "The right answer.",
        reasoning: "Careful.",
        earlier: [],
      });
    expect([live.resets, late.resets, returning.resets]).toEqual([1, 0, 1]);
    expect((await collect(runnel.client.streamText(run.id))).join("")).toBe("The right answer.");
  });

  test("from every cursor, in a call or after it, what was read plus what is resumed is the whole", async () => {
    const viewers: Viewer[] = [];
    const watching = gate<Viewer>();
    /** One token at a time. Before the call ends, a new viewer resumes from each cursor so far and catches up. */
    async function* paced(tokens: string[]) {
      const first = await watching;
      let said = "";
      for (const token of tokens) {
        yield token;
        await first.sees((said += token));
      }
      const resumed = resumeFromEach(first);
      for (const viewer of resumed) await viewer.sees(said);
    }
    function resumeFromEach({ events }: Viewer): Viewer[] {
      const resumed = events.map((_, index) => new Viewer(runnel.client, runId, events.slice(0, index + 1)));
      viewers.push(...resumed);
      return resumed;
    }
    const agent = runnel.agent(
      [
        () => ({ ...calls("read"), reasoning: "Look first.", text: paced(["Let ", "me 🔍", " look."]) }),
        ({ tries }) =>
          tries === 0
            ? { text: paced(["It ", "is ", "lost"]), cut: true }
            : { reasoning: "Found.", text: paced(["It ", "has ", "shipped", " 📦"]) },
      ],
      { tools: ["read"], limits },
    );
    const { id: runId } = await agent.dispatch();
    const first = new Viewer(runnel.client, runId);
    watching.open(first);
    await first.ended;
    expect(first.live).toMatchObject({ earlier: ["Let me 🔍 look."], text: "It has shipped 📦", reasoning: "Found." });
    expect(first.events.filter(({ type }) => type === "delta")).toHaveLength(12);

    const late = await new Viewer(runnel.client, runId).ended;
    resumeFromEach(first);
    resumeFromEach(late);
    for (const viewer of [late, ...viewers]) expect((await viewer.ended).story).toEqual(first.story);
  });

  test("a reader who starts from a status's headSeq in the middle of a call gets all its words so far", async () => {
    const agent = runnel.agent({ text: ["So ", "far"], stall: true });
    const run = await agent.dispatch();
    await until(() => agent.requests.length);
    await runnel.client.send(run.id, "A Record after the call's start.");
    const viewer = new Viewer(runnel.client, run.id, [], (await run.status()).headSeq);
    await viewer.sees("So far");
    expect(viewer.story).toEqual([]);
  });

  test("a reader who joins a long reply late catches up while it is still being written", async () => {
    const text = Array.from({ length: 20 }, () => noise(100_000));
    const written = gate();
    async function* writing() {
      yield* text;
      written.open();
    }
    const run = await runnel.agent({ text: writing(), stall: true }).dispatch();
    await written;
    for (let joined = 0; joined < 2; joined++) await new Viewer(runnel.client, run.id).sees(text.join(""));
    await runnel.client.interrupt(run.id);
    await run.settled();
  });

  test("a character that the provider splits across tokens arrives whole", async () => {
    const viewing = gate<Viewer>();
    async function* split() {
      yield "a\ud83d";
      await (await viewing).sees("a");
      yield "\udce6b";
    }
    const run = await runnel.agent({ text: split(), stall: true }).dispatch();
    const viewer = new Viewer(runnel.client, run.id);
    viewing.open(viewer);
    await viewer.sees("a📦b");
    expect(viewer.resets).toBe(0);
  });

  test("tokens go on arriving after a Wait, in the next Attempt", async () => {
    const agent = runnel.agent([calls(["sleep", { seconds: 0.2 }]), { text: "Awake", stall: true }], {
      tools: ["sleep"],
    });
    const run = await agent.dispatch();
    await new Viewer(runnel.client, run.id).sees("Awake");
    expect(await run.status()).toMatchObject({ lifecycle: "running", attempts: 2 });
  });

  test("a bad cursor or an unknown Run is refused, and a cursor past the end gives nothing", async () => {
    const { runId } = await runnel.agent({ text: "Done." }).run();
    const watch = (after: any, id = runId) => collect(runnel.client.watch(id, { after }));
    for (const after of ["x", "1.2", "1.2.3.4.5", "-1", " 1", -1, 1.5])
      expect(await endOf(watch(after)), String(after)).toBe("InvalidArgument");
    expect(await endOf(watch(0, randomUUID()))).toBe("RunNotFound");
    expect(await watch(1000)).toEqual([]);
  });

  test("a reader that stops reading costs bounded memory, delays nobody, and later gets everything", async () => {
    // Each write's result is a Commit of its own, and small enough to travel in it.
    const [writes, resultBytes] = [200, 200_000];
    const text = Array.from({ length: 200 }, () => noise(10_000));
    const stalling = gate();
    const asking = calls(...Array.from({ length: writes }, (_, index): [string, object] => ["write", { index }]));
    // With one Turn, the results are never sent back to the model.
    const agent = runnel.agent(() => stalling.then(() => ({ ...asking, text })), {
      tools: { write: () => noise(resultBytes) },
      limits: { maxTurns: 1 },
    });
    const before = await liveBytesOf(runnel.programs.gateway);
    const run = await agent.dispatch();
    const stalled = runnel.client.watch(run.id);
    const { value: first } = await stalled.next();
    // On the same connection, so that its flow control is shared too.
    const reading = new Viewer(runnel.client, run.id);
    stalling.open();

    expect((await reading.ended).live.text).toBe(text.join(""));
    expect(agent.effects).toHaveLength(writes);
    const grown = (await liveBytesOf(runnel.programs.gateway)) - before;
    expect(grown).toBeLessThan((writes * resultBytes) / 2);

    const rest = await collect(stalled);
    const caughtUp = await new Viewer(runnel.client, run.id, [first!, ...rest]).ended;
    expect(caughtUp.live.text).toBe(text.join(""));
    const seqs = ({ events }: Viewer) => events.flatMap((event) => (event.type === "record" ? event.record.seq : []));
    expect(seqs(caughtUp)).toEqual(seqs(reading));
  });

  test("a reader keeps its place through a restart of the gateway, and drops the words of a call lost in a crash", async () => {
    const runnel = await deploy(wiring, { leaseSeconds: 3 });
    const agent = runnel.agent(({ tries }) => ({
      text: tries === 0 ? ["Lost ", "words"] : ["New ", "ones"],
      stall: true,
    }));
    const run = await agent.dispatch();
    const viewer = new Viewer(runnel.client, run.id);
    await viewer.sees("Lost words");
    await Promise.all([...new Set([runnel.programs.executor, runnel.programs.gateway])].map((each) => each.restart()));
    await viewer.sees("New ones");
    await runnel.client.interrupt(run.id);
    expect((await viewer.ended).story).toEqual((await new Viewer(runnel.client, run.id).ended).story);
    expect(viewer.resets).toBe(1);
  });
});

test("a reader in a session catches up with a long reply whose deltas all come at once", async () => {
  const text = noise(3_000_000);
  const client = await session(new FakeModel([{ text, stall: true }]));
  onTestFinished(() => client.close());
  const { runId } = await client.dispatch(await client.publish(agent("writer").model("fake").build()));
  await new Viewer(client, runId).sees(text);
  expect((await client.status(runId)).lifecycle).toBe("running");
});

test.runIf(WIRINGS.includes("five processes"))(
  "a reader who joins while the scheduler does not know the Run's executor still gets live tokens",
  async () => {
    const runnel = await deploy("five processes", { leaseSeconds: 60 });
    const { executor, scheduler } = runnel.programs;
    const agent = runnel.agent({ text: "So far", stall: true });
    const run = await agent.dispatch();
    await until(() => agent.requests.length);
    executor.freeze();
    await scheduler.restart();
    // Only the scheduler can say why this one is queued, so the gateway has reached it again.
    const queued = await runnel.client.dispatch(await runnel.client.publish(runnel.agent({}).spec, { context: {} }));
    await until(async () => /executor/.test((await runnel.client.status(queued.runId)).queuedReason!));

    const viewer = new Viewer(runnel.client, run.id);
    await until(() => viewer.events.length);
    await run.status();
    executor.thaw();
    await viewer.sees("So far");
    expect((await run.status()).attempts).toBe(1);
  },
);
