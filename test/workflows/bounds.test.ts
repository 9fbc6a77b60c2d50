import { describe, expect, test } from "vitest";
import { z } from "zod";
import { agent, expr, validateSpec, workflow } from "../../sdk/index.js";
import { collect, until } from "../harness/index.js";
import { call, child, flow, foreach, human, loop, map, objectOf, parallel } from "./specs.js";
import { range, ref, retry, sleep, wait } from "./specs.js";
import { asks, failing, hanging, sharedStage, waitsOf } from "./stage.js";

const s = sharedStage();
const branches = (count: number, stepsOf: (index: number) => any[]) =>
  Object.fromEntries(range(count).map((index) => [`b${index}`, stepsOf(index)]));

describe("a child is not started again", () => {
  test("after it has written", async () => {
    const pay = s.tool(() => "paid", { effect: "write" });
    const inner = flow([call("pay", pay), call("mail", s.tool(failing(1)))]);
    const report = await s.run(
      flow([loop("around", [child("inner", inner, {}, retry(2))], { until: { is: true }, ...retry(2) })]),
    );
    expect(report.failure?.code).toBe("ChildFailed");
    expect(pay.inputs).toHaveLength(1);
  });

  test("after a Run below it has completed with a write in doubt", async () => {
    const pay = s.tool(hanging, { effect: "write", interruptible: true });
    const lenient = flow([call("pay", pay, {}, { timeoutSeconds: 1, onFailure: "continue" })]);
    const middle = flow([child("lenient", lenient, {}), call("mail", s.tool(failing(1)))]);
    const report = await s.run(flow([child("middle", middle, {}, retry(2))]));
    expect(report).toMatchObject({ terminalState: "failed", steps: [{ retries: 0 }] });
    expect(pay.inputs).toHaveLength(1);
  });

  test("after a person has stopped it", async () => {
    const run = await s.dispatch(flow([child("inner", flow([wait("hold", "go")]), {}, retry(2))]));
    const [held] = await waitsOf(run, "event");
    await s.client.interrupt(held!.runId, { by: "operator" });
    expect(await run.settled()).toMatchObject({ terminalState: "failed", steps: [{ retries: 0 }] });
  });
});

describe("one Run cannot outgrow its bounds", () => {
  test("nested foreaches share the open Steps out, and can be stopped", async () => {
    const inner = foreach("inner", range(60), [wait("hold", "go")], { concurrency: 60, as: "cell" });
    const run = await s.dispatch(flow([foreach("outer", range(60), [inner], { concurrency: 60 })]));
    await until(async () => (await run.status()).lifecycle === "waiting");
    expect(((await s.client.state(run.id)).steps as unknown[]).length).toBeLessThanOrEqual(1024);
    await s.client.interrupt(run.id);
    expect((await run.settled()).terminalState).toBe("interrupted");
  });

  test("a parallel that is too wide is refused at publish", () => {
    const wide = (count: number) =>
      flow([
        parallel(
          "all",
          branches(count, (index) => [map(`m${index}`, 1)]),
        ),
      ]);
    expect(validateSpec(wide(500)).name).toBe("flow");
    expect(() => validateSpec(wide(600))).toThrow("open at once");
  });

  test("a Wait that could not last its time is refused at publish", () => {
    expect(() => validateSpec(flow([sleep("nap", 30 * 86_400)]))).toThrow("limits.maxWaitSeconds");
    expect(() => validateSpec(flow([human("ask", "Well?", { timeoutSeconds: 30 * 86_400 })]))).toThrow(
      "limits.maxWaitSeconds",
    );
  });

  test("a Value that multiplies its data fails its Step", async () => {
    const report = await s.run(
      flow([
        map(
          "many",
          range(600).map(() => ref("input")),
        ),
      ]),
      { input: "x".repeat(2 ** 20) },
    );
    expect(report.failure).toMatchObject({ code: "BadValue", message: expect.stringContaining("32 MiB") });
  });

  test("a Run that gathers too much content fails by name", async () => {
    const grow = loop("grow", [map("copy", ref("input"))], { until: { is: false } });
    const run = await s.dispatch(flow([grow]), { input: "x".repeat(24 * 2 ** 20) });
    const { failure } = await until(async () => ((await run.status()).failure ? run.status() : undefined));
    expect(failure).toMatchObject({ code: "LimitExceeded", message: expect.stringContaining("256 MiB") });
  });

  test("a pattern that is slow on a long input refuses it", async () => {
    const inputSchema = { type: "string", pattern: "[ab]*a[ab]{1000}[ab]{1000}[ab]{1000}[cd]" };
    await expect(s.dispatch(flow([map("m", 1)], { inputSchema }), { input: "ab".repeat(50_000) })).rejects.toThrow(
      "too much work",
    );
  });

  test("large early events are taken up one Commit at a time", async () => {
    const waiter = s.agent(
      [
        asks("ask_question", { question: "Ready?" }),
        { toolCalls: range(3).map(() => ({ name: "wait_for_event", arguments: { event: "big" } })) },
        { text: "Done." },
      ],
      {
        tools: ["ask_question", "wait_for_event"],
      },
    );
    const run = await s.dispatch(waiter.spec);
    const [question] = await waitsOf(run, "question");
    for (const index of range(3))
      await s.client.resume(run.id, { event: "big", payload: String(index).repeat(5 * 2 ** 20) });
    expect((await run.status()).keptEvents).toEqual(["big", "big", "big"]);
    await s.client.resume(run.id, { waitId: question!.id, payload: "Yes." });
    const report = await run.settled();
    expect(report.toolCalls.slice(1).map(({ result }) => String(result)[0])).toEqual(["0", "1", "2"]);
  });

  test("maxChildren fails a batch that would pass over failed items", async () => {
    const each = foreach("each", range(4), [child("one", flow([map("m", 1)]), {})], { onItemFailure: "skip" });
    expect((await s.run(flow([each], { limits: { maxChildren: 2 } }))).failure?.message).toContain(
      "limits.maxChildren",
    );
  });
});

describe("nothing is dropped in silence", () => {
  test("streamText gives a workflow's output, and only the answer that fits a schema", async () => {
    const repaired = s.agent([{ text: '{"n":"x"}' }, { text: '{"n":1}' }], {
      outputSchema: objectOf({ n: "integer" }),
    });
    expect(await collect(s.client.streamText((await s.dispatch(flow([map("m", "Hello")]))).id))).toEqual(["Hello"]);
    expect(await collect(s.client.streamText((await s.dispatch(repaired.spec)).id))).toEqual(['{"n":1}']);
  });

  test("JavaScript's && in a builder's callback is refused", () => {
    const gated = (when: any) => workflow("w").map("m", 1, { when });
    expect(() => gated(({ input }) => expr.equals(input.ok, true) && expr.lessThan(input.n, 100))).toThrow(
      "expr.equals(…) is left out",
    );
    expect(() => gated(({ input }) => input.a && input.b)).toThrow("input.a is left out");
  });

  test.each([[z.number().refine((n) => n < 100)], [z.number().default(5)], [z.string().transform(Number)]])(
    "a zod schema that holds code is refused (%#)",
    (n) => {
      expect(() => agent("a").outputSchema(z.object({ n }))).toThrow("n has a default, transform or refinement");
    },
  );

  test("a builder can be asked without being built", async () => {
    expect((await s.client.ask(workflow("w").map("m", "built"), {})).output).toBe("built");
  });

  test("@all asks nobody to approve a Step that waits", async () => {
    expect((await s.run(flow([sleep("nap", 0)], { approvalSelectors: ["@all"] }))).terminalState).toBe("completed");
  });
});
