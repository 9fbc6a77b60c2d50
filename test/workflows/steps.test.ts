import { describe, expect, test } from "vitest";
import { z } from "zod";
import { AlreadyDecided } from "../../sdk/index.js";
import { gate, until } from "../harness/index.js";
import {
  branch,
  call,
  child,
  flow,
  foreach,
  human,
  loop,
  map,
  objectOf,
  parallel,
  range,
  ref,
  retry,
  sleep,
  wait,
} from "./specs.js";
import { failing, sharedStage, waitsOf } from "./stage.js";

const s = sharedStage();
const WRITE = { effect: "write" };
const outputOf = async (spec: any, input: any = {}) => (await s.client.ask(spec, input)).output;

describe("each kind of Step", () => {
  test("values pass from the input through tools and maps to the output", async () => {
    const price = s.tool(({ sku }) => ({ sku, lines: [{ "unit price": 7 }] }));
    const shaped = {
      price: ref('steps.find.lines[0]["unit price"]'),
      text: { $text: "{{steps.find.sku}} x{{input.count}}" },
      note: { $ref: "input.note", default: "none" },
      literal: { $literal: ref("input") },
      data: ref("input.data"),
    };
    const spec = flow([call("find", price, { sku: ref("input.sku") }), map("shape", shaped)]);
    expect(await outputOf(spec, { sku: "A1", count: 2, data: ref("input.sku") })).toEqual({
      price: 7,
      text: "A1 x2",
      note: "none",
      literal: ref("input"),
      data: ref("input.sku"),
    });
  });

  test.each([[""], ["text"], [0], [false], [null], [[]]])("%j survives a tool, a map and a child", async (value) => {
    const inner = flow([map("same", ref("input"))]);
    const steps = [
      call(
        "get",
        s.tool(() => value),
      ),
      map("kept", ref("steps.get")),
      child("inner", inner, ref("steps.kept")),
    ];
    expect(await outputOf(flow(steps, { output: [ref("steps.inner")] }))).toEqual([value]);
  });

  test("an agent Step gives its text, or its structured output", async () => {
    const writer = s.agent(({ messages }) => ({ text: `About ${messages[0]!.content}` }));
    const counter = s.agent(({ messages }) => ({ text: `{"length":${messages[0]!.content.length}}` }), {
      outputSchema: objectOf({ length: "integer" }),
    });
    const steps = [child("write", writer.spec, ref("input")), child("count", counter.spec, ref("steps.write"))];
    const spec = flow(steps, { output: [ref("steps.write"), ref("steps.count.length")] });
    expect(await outputOf(spec, "cats")).toEqual(["About cats", 10]);
  });

  test("a branch takes the first case that holds, else `otherwise`, else nothing", async () => {
    const over = (least: number) => ({
      when: { greaterThan: [ref("input"), least] },
      steps: [map(`over${least}`, least)],
    });
    const full = flow([branch("size", [over(100), over(10)], { otherwise: [map("small", "small")] })]);
    expect(await Promise.all([500, 50, 5].map((input) => outputOf(full, input)))).toEqual([100, 10, "small"]);
    expect(await outputOf(flow([branch("size", [over(100)])]), 5)).toBeNull();
  });

  test("`when` skips a Step, whose output is null", async () => {
    const tool = s.tool();
    const steps = [call("maybe", tool, {}, { when: { is: ref("input.go") } }), map("after", [ref("steps.maybe")])];
    const report = await s.run(flow(steps), { input: { go: false } });
    expect(report).toMatchObject({ output: [null], steps: [{ outcome: "skipped" }, { outcome: "completed" }] });
    expect(tool.inputs).toEqual([]);
  });

  test("a foreach keeps to its concurrency and to the items' order", async () => {
    const gates = range(6).map(() => gate());
    let [open, most] = [0, 0];
    const tool = s.tool(async ({ n }) => ((most = Math.max(most, ++open)), await gates[n], open--, n * 10));
    const run = await s.dispatch(
      flow([foreach("each", range(6), [call("t", tool, { n: ref("item") })], { concurrency: 2 })]),
    );
    // The first item outlasts all the others, and holds up none of them.
    for (const n of [1, 2, 3, 4, 5, 0]) await until(() => tool.inputs.length > n).then(() => gates[n]!.open());
    expect((await run.settled()).output).toEqual([0, 10, 20, 30, 40, 50]);
    expect(most).toBe(2);
  });

  test("nested foreaches see both items, and an empty list gives one", async () => {
    const cell = map("cell", { $text: "{{row.name}}{{item}}@{{index}}" });
    const spec = flow([foreach("rows", ref("input"), [foreach("cells", ref("row.cells"), [cell])], { as: "row" })]);
    const rows = [
      { name: "a", cells: [7, 8] },
      { name: "b", cells: [] },
    ];
    expect(await outputOf(spec, rows)).toEqual([["a7@0", "a8@1"], []]);
  });

  test("a foreach of maps that fills many Commits loses no item", async () => {
    expect(await outputOf(flow([foreach("each", ref("input"), [map("m", ref("item"))])]), range(700))).toEqual(
      range(700),
    );
  });

  test("a loop feeds each iteration the last one's output, up to maxIterations", async () => {
    const double = s.tool(({ n }) => 2 * n);
    const doubling = (more = {}) =>
      flow([
        loop("grow", [call("next", double, { n: ref("previous") })], {
          initial: ref("input"),
          until: { greaterThan: [ref("steps.next"), 20] },
          ...more,
        }),
      ]);
    expect(await outputOf(doubling(), 3)).toBe(24);
    expect((await s.run(doubling({ maxIterations: 2 }), { input: 1 })).failure).toMatchObject({
      code: "LimitExceeded",
      message: expect.stringContaining("maxIterations"),
    });
    expect(double.inputs.map(({ n }) => n)).toEqual([3, 6, 12, 1, 2]);
  });

  test("sleep, wait and human are Waits, and an early event is kept", async () => {
    const steps = [
      human("ask", { $text: "Ship {{input}}?" }),
      sleep("nap", 0.05),
      wait("early", "paid"),
      wait("late", "sent"),
    ];
    const output = steps.map(({ id }) => ref(`steps.${id}`));
    const run = await s.dispatch(flow(steps, { output }), { input: "A1" });
    expect(await waitsOf(run, "question")).toMatchObject([{ question: "Ship A1?" }]);
    await s.client.resume(run.id, { event: "paid", payload: 5 });
    await s.client.resume(run.id, { payload: { ship: true } });
    expect(await waitsOf(run, "event")).toMatchObject([{ event: "sent" }]);
    await s.client.resume(run.id, { event: "sent", payload: "van" });
    const report = await run.settled();
    expect(report.output).toEqual([{ ship: true }, null, 5, "van"]);
    expect(report.steps[1]!.durationMs).toBeGreaterThanOrEqual(50);
  });

  test("a branch that waits neither holds up nor repeats its siblings", async () => {
    const write = s.tool(({ n }) => n, WRITE);
    const run = await s.dispatch(
      flow([
        parallel("all", {
          a: [call("a1", write, { n: 1 }), human("a2", "Well?"), call("a3", write, { n: 4 })],
          b: [call("b1", write, { n: 2 }), sleep("b2", 0.01), call("b3", write, { n: 3 })],
        }),
      ]),
    );
    await run.record("step_started", ({ path }) => path === "all[b].b3");
    await until(() => write.inputs.length === 3);
    await s.client.resume(run.id, { payload: "Yes." });
    expect((await run.settled()).output).toEqual({ a: 4, b: 3 });
    expect(write.inputs.map(({ n }) => n).sort()).toEqual([1, 2, 3, 4]);
  });
});

describe("approvals", () => {
  test("each item's call gets its own decision, and a denial is not asked again", async () => {
    const refund = s.tool(({ n }) => n, { effect: "destructive" });
    const steps = [call("refund", refund, { n: ref("item") }, retry(3))];
    const run = await s.dispatch(flow([foreach("each", range(3), steps, { onItemFailure: "record" })]));
    const waits = await waitsOf(run, "approval", 3);
    expect(refund.inputs).toEqual([]);
    for (const { id, call } of waits.toReversed())
      await s.client.resume(run.id, { waitId: id, approved: (call.arguments as any).n !== 1 });
    expect((await run.settled()).output).toMatchObject([0, { error: { code: "Denied" } }, 2]);
    expect(refund.inputs).toHaveLength(2);
    await expect(s.client.resume(run.id, { waitId: waits[0]!.id, approved: false })).rejects.toThrow(AlreadyDecided);
  });

  test("a retry of a gated call needs a new approval", async () => {
    const write = s.tool(failing(1), WRITE);
    const run = await s.dispatch(flow([call("t", write, {}, retry(1))], { approvalSelectors: ["@write"] }));
    for (const starts of [0, 1]) {
      const [approval] = await waitsOf(run, "approval");
      expect(write.inputs).toHaveLength(starts);
      await s.client.resume(run.id, { waitId: approval!.id, approved: true });
    }
    expect((await run.settled()).output).toBe("ok");
  });
});

describe("fidelity", () => {
  test("a 19-digit integer is not rounded by any Step or child", async () => {
    const id = 9007199254740993123n;
    const echo = s.tool(undefined, { input: z.object({ id: z.coerce.bigint() }) });
    const parrot = s.agent(({ messages }) => ({ text: messages[0]!.content }), {
      outputSchema: objectOf({ id: "integer" }),
    });
    const spec = flow(
      [
        call("tool", echo, { id: ref("input.id") }),
        child("agent", parrot.spec, ref("steps.tool")),
        child("inner", flow([foreach("each", [ref("input.id")], [map("m", ref("item"))])]), ref("steps.agent")),
        map("last", [ref("steps.inner[0]"), { $text: "#{{steps.inner[0]}}" }], {
          when: { greaterThan: [ref("steps.inner[0]"), ref("input.less")] },
        }),
      ],
      { inputSchema: objectOf({ id: "integer", less: "integer" }) },
    );
    expect(await outputOf(spec, { id, less: id - 1n })).toEqual([id, `#${id}`]);
  });

  test("a value too large for a Commit passes whole through Steps, Waits and children", async () => {
    const big = "é😀\0".repeat(200_000);
    const parrot = s.agent(({ messages }) => ({ text: messages[0]!.content }));
    const inner = flow([human("ask", ref("input")), child("agent", parrot.spec, ref("steps.ask"))]);
    const steps = [call("tool", s.tool(), { big: ref("input") }), map("m", ref("steps.tool.big")), sleep("nap", 0.001)];
    const run = await s.dispatch(flow([...steps, child("inner", inner, ref("steps.m"))]), { input: big });
    const [asked] = await waitsOf(run, "question");
    await s.client.resume(run.id, { payload: `${asked!.question}!` });
    expect((await run.settled()).output === `${big}!`).toBe(true);
  });
});
