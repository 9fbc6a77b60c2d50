import { describe, expect, test } from "vitest";
import * as runtime from "../../sdk/index.js";
import { calls, gate, sharedDeployment, until, WIRINGS } from "../harness/index.js";

const DONE = { text: "Done." };
const echo = ({ messages }) => ({ text: `re ${messages.at(-1).content}` });
const contents = (messages) => messages.map(({ content }) => content);

describe.each(WIRINGS)("%s", (wiring) => {
  const runnel = sharedDeployment(wiring);

  describe("publish", () => {
    test("a Spec gives the same Version from the builder, JSON and YAML", async () => {
      const built = runtime.agent("same").instructions("Help.\nKindly.\n").model("m").tools("read").build();
      const json = '{"tools": ["read"], "model": "m", "instructions": "Help.\\nKindly.\\n", "name": "same"}';
      const yaml =
        "\ufeff# Ours\r\nname: same\r\nmodel: m\r\ntools: [read]\r\ninstructions: |\r\n  Help.\r\n  Kindly.\r\n";
      const versions = await Promise.all([built, json, yaml].map((spec) => runnel.client.publish(spec)));
      expect(new Set(versions.map(({ hash }) => hash)).size).toBe(1);
      expect(await runnel.client.publish({ ...built, instructions: "Help." })).not.toEqual(versions[0]);
    });

    test("a Spec is checked against what the executors serve, and every problem has its path", async () => {
      const spec = { name: "bad", model: "m", tools: ["absent", "destructive", "undeclared"], colour: "red" };
      const error = await runnel.client.publish(spec).catch((error) => error);
      expect(error).toBeInstanceOf(runtime.SpecValidationError);
      expect(error.problems.map(({ path }) => path)).toEqual(["colour", "tools[0]", "tools[2]"]);
    });

    test("an alias is resolved at admission, and counts as itself for an idempotency key", async () => {
      const [first, second] = [runnel.agent(DONE), runnel.agent(DONE)];
      const { hash } = await runnel.client.publish(first.spec, { alias: "a.b > *" });
      const { runId } = await runnel.client.dispatch("a.b > *", { idempotencyKey: "alias" });
      await runnel.client.publish(second.spec, { alias: "a.b > *" });
      expect(await runnel.client.dispatch("a.b > *", { idempotencyKey: "alias" })).toEqual({ runId, created: false });
      expect(await runnel.run(runId).settled()).toMatchObject({ versionHash: hash });
      const next = await runnel.client.dispatch("a.b > *");
      expect(await runnel.run(next.runId).settled()).toMatchObject({ specName: second.spec.name });
      await expect(runnel.client.dispatch(hash, { idempotencyKey: "alias" })).rejects.toThrow(
        runtime.IdempotencyConflict,
      );
    });
  });

  describe("dispatch", () => {
    test("many dispatches with one key admit one Run, also after it has settled", async () => {
      const agent = runnel.agent(DONE);
      const hash = await agent.publish();
      const dispatch = () => runnel.client.dispatch(hash, { input: "Go.", idempotencyKey: "once" });
      const results = await Promise.all(Array.from({ length: 30 }, dispatch));
      const { runId } = results[0];
      expect(runId).toMatch(/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/);
      expect(results.filter((result) => result.runId !== runId || result.created)).toEqual([{ runId, created: true }]);
      await runnel.run(runId).settled();
      expect(await dispatch()).toEqual({ runId, created: false });
      expect(await runnel.client.ask(agent.spec, "Go.", { idempotencyKey: "once" })).toMatchObject({ runId, ...DONE });
      expect(agent.requests).toHaveLength(1);
    });

    test("the same key with another input, predecessor or Version is a conflict that names the first Run", async () => {
      const [agent, other] = [runnel.agent(DONE), runnel.agent(DONE)];
      const key = { idempotencyKey: "conflict", input: "1" };
      const { id: runId } = await agent.dispatch(key);
      for (const dispatch of [
        () => agent.dispatch({ ...key, input: "2" }),
        () => agent.dispatch({ ...key, input: 1 }),
        () => agent.dispatch({ ...key, continues: runId }),
        () => other.dispatch(key),
      ])
        await expect(dispatch()).rejects.toMatchObject({ name: "IdempotencyConflict", runId });
    });
  });

  describe("ask", () => {
    test("gives the last Turn's text, apart from the work before it", async () => {
      const agent = runnel.agent([{ text: "Looking.", ...calls("read") }, DONE], { tools: ["read"] });
      const answer = await runnel.client.ask(agent.spec, "Go.");
      expect(answer).toMatchObject({ ...DONE, finished: true, work: [{ content: "Looking." }, { content: "ok" }] });
      expect(await runnel.client.answer(answer.runId)).toEqual(answer);
    });

    test("throws RunFailed with the failure, and RunAborted with the terminal state", async () => {
      await expect(runnel.client.ask(runnel.agent({ error: { status: 401 } }).spec, "Go.")).rejects.toMatchObject({
        name: "RunFailed",
        failure: { code: "ModelUnauthorized" },
      });
      const asked = runnel.client.ask(runnel.agent({ stall: true }).spec, "Go.", { deadlineSeconds: 0.1 });
      await expect(asked).rejects.toMatchObject({ name: "RunAborted", terminalState: "timed_out" });
    });

    test("throws RunWaiting with the Waits rather than hang on a person", async () => {
      const agent = runnel.agent(calls(["destructive", { id: 7 }]), { tools: ["destructive"] });
      await expect(runnel.client.ask(agent.spec, "Go.")).rejects.toMatchObject({
        name: "RunWaiting",
        waits: [{ kind: "approval", call: { name: "destructive", arguments: { id: 7 } } }],
      });
      expect(agent.effects).toEqual([]);
    });

    test("its signal gives up the call and not the Run", async () => {
      const [stall, controller] = [gate(), new AbortController()];
      const agent = runnel.agent({ ...DONE, stall });
      const asked = runnel.client.ask(agent.spec, "Go.", { signal: controller.signal, idempotencyKey: "signal" });
      await until(() => agent.requests.length);
      controller.abort(new Error("Enough."));
      await expect(asked).rejects.toThrow("Enough.");
      stall.open();
      expect(await agent.run({ idempotencyKey: "signal" })).toMatchObject({ terminalState: "completed" });
      expect(agent.requests).toHaveLength(1);
    });
  });

  describe("Threads", () => {
    async function chat(agent, length) {
      const runIds = [];
      for (let n = 0; n < length; n++)
        runIds.push((await runnel.client.ask(agent.spec, `m${n}`, { continues: runIds.at(-1) })).runId);
      return runIds;
    }

    test("the model and `thread` see every earlier Run, oldest first, and `limit` counts Runs", async () => {
      const agent = runnel.agent(echo);
      const runIds = await chat(agent, 40);
      const all = runIds.flatMap((_, n) => [`m${n}`, `re m${n}`]);
      expect(contents(agent.requests.at(-1).messages)).toEqual(all.slice(0, -1));
      const thread = await runnel.client.thread(runIds.at(-1));
      expect([contents(thread.messages), thread.runIds]).toEqual([all, runIds]);
      expect(thread.messages[2]).toMatchObject({ runId: runIds[1], seq: 1, role: "user", time: expect.any(String) });
      for (const limit of [1, 2, 17])
        expect((await runnel.client.thread(runIds.at(-1), { limit })).runIds).toEqual(runIds.slice(-limit));
      expect(await runnel.client.report(runIds.at(-1))).toMatchObject({
        threadId: runIds[0],
        historyRuns: 39,
        historyCut: false,
      });
    });

    test("history is cut between Runs, the report says so, and `thread` hides nothing", async () => {
      // Each of these Runs has five Records.
      const agent = runnel.agent(echo, { limits: { maxHistoryRecords: 14 } });
      const runIds = await chat(agent, 4);
      expect(contents(agent.requests.at(-1).messages)).toEqual(["m1", "re m1", "m2", "re m2", "m3"]);
      expect(await runnel.client.report(runIds[2])).toMatchObject({ historyRuns: 2, historyCut: false });
      expect(await runnel.client.report(runIds[3])).toMatchObject({ historyRuns: 2, historyCut: true });
      expect((await runnel.client.thread(runIds[3])).messages).toHaveLength(8);
    });

    test("Runs that continue a live one wait for it, and do not see each other", async () => {
      const stall = gate();
      const agent = runnel.agent((request) => ({ ...echo(request), stall }));
      const first = await agent.dispatch({ input: "first" });
      const branches = await Promise.all(["a", "b"].map((input) => agent.dispatch({ input, continues: first.id })));
      await until(async () => (await branches[0].status()).queuedReason.includes(first.id));
      stall.open();
      await Promise.all(branches.map((run) => run.settled()));
      expect(agent.requests.map(({ messages }) => contents(messages).join()).sort()).toEqual([
        "first",
        "first,re first,a",
        "first,re first,b",
      ]);
    });

    test("another principal cannot continue a Run", async () => {
      const agent = runnel.agent(DONE);
      const { id } = await agent.dispatch({ scope: { principal: "ann" } });
      await expect(agent.dispatch({ continues: id, scope: { principal: "bob" } })).rejects.toThrow(
        runtime.AccessDenied,
      );
    });
  });
});
