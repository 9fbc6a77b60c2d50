import { describe, expect, test } from "vitest";
import { z } from "zod";
import { InvalidArgument, RunFailed } from "../../sdk/index.js";
import { gate, never } from "../harness/index.js";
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
import { failing, hanging, sharedStage } from "./stage.js";

const s = sharedStage();
const WRITE = { effect: "write" };
const outputOf = async (spec: any, input: any = {}) => (await s.client.ask(spec, input)).output;
const broken = () => s.tool(failing(Infinity));

describe("failures", () => {
  test("a failed Step fails the Run by its path, and nothing after it starts", async () => {
    const after = s.tool();
    const error = await s.client
      .ask(flow([foreach("each", [1], [call("bad", broken())]), call("after", after)]), {})
      .catch((e) => e);
    expect(error).toBeInstanceOf(RunFailed);
    expect(error.failure).toEqual({ code: "ToolFailed", message: "Step each[0].bad: The tool failed: Not now." });
    expect(after.inputs).toEqual([]);
  });

  test("onFailure: continue gives null, and the failure under `errors`", async () => {
    const spec = flow([
      call("bad", broken(), {}, { onFailure: "continue" }),
      map("seen", [ref("steps.bad"), ref("errors.bad.code")]),
    ]);
    expect(await outputOf(spec)).toEqual([null, "ToolFailed"]);
  });

  test.each([
    ["fail", null, 2],
    ["skip", [0, 2], 3],
    ["record", [0, { error: { code: "ToolFailed", message: expect.stringContaining("each[1].t") } }, 2], 3],
  ])("onItemFailure: %s", async (onItemFailure, output, starts) => {
    const tool = s.tool(({ n }) => (n === 1 ? failing(1)() : n));
    const each = foreach("each", range(3), [call("t", tool, { n: ref("item") })], { onItemFailure, concurrency: 1 });
    expect((await s.run(flow([each]))).output).toEqual(output);
    expect(tool.inputs).toHaveLength(starts);
  });

  test("a failed branch lets a sibling's write finish before the Run fails", async () => {
    const done = gate<string>();
    const run = await s.dispatch(
      flow([
        parallel("all", {
          a: [call("bad", broken())],
          b: [
            call(
              "slow",
              s.tool(() => done, WRITE),
            ),
          ],
        }),
      ]),
    );
    await run.record("step_finished", ({ outcome }) => outcome === "failed");
    done.open("written");
    expect(await run.settled()).toMatchObject({
      failure: { code: "ToolFailed" },
      toolCalls: expect.arrayContaining([expect.objectContaining({ outcome: "ok", result: "written" })]),
    });
  });

  test("a retry backs off, doubling, and gives up after its tries", async () => {
    const options = { retry: { times: 2, backoffSeconds: 0.03 } };
    const mended = await s.run(flow([call("t", s.tool(failing(2)), {}, options)]));
    expect(mended).toMatchObject({ output: "ok", steps: [{ retries: 2 }] });
    expect(mended.waits.map((wait) => Date.parse(wait.untilTime!) - Date.parse(wait.openTime))).toEqual([30, 60]);
    const tool = broken();
    expect((await s.run(flow([call("t", tool, {}, options)]))).failure?.code).toBe("ToolFailed");
    expect(tool.inputs).toHaveLength(3);
  });

  test.each<[string, (steps: any[]) => object, number]>([
    ["parallel", (steps) => parallel("c", { only: steps }), 1],
    ["branch", (steps) => branch("c", [{ when: { is: true }, steps }]), 1],
    ["foreach", (steps) => foreach("c", range(3), steps, { concurrency: 1 }), 3],
    ["loop", (steps) => loop("c", steps, { until: { equals: [ref("index"), 2] } }), 3],
  ])("the retry of a %s repeats none of its finished Steps", async (_, around, rounds) => {
    const write = s.tool(() => "written", WRITE);
    const flaky = s.tool((input) => (flaky.inputs.length === rounds ? failing(1)() : input));
    const steps = [call("write", write), call("flaky", flaky, { saw: ref("steps.write") })];
    const report = await s.run(flow([{ ...around(steps), ...retry(1) }]));
    expect(report.terminalState).toBe("completed");
    expect(write.inputs).toHaveLength(rounds);
    expect(flaky.inputs).toEqual(range(rounds + 1).map(() => ({ saw: "written" })));
  });

  test.each<[string, () => object, string, RegExp]>([
    ["a path to nothing", () => map("m", ref("input.missing")), "BadValue", /nothing at input.missing/],
    ["items that are no list", () => foreach("e", ref("input.n"), [map("m", 1)]), "BadValue", /must be a list/],
    ["text against a number", () => map("m", 1, { when: { lessThan: [ref("input.n"), 9] } }), "BadValue", /compared/],
    ["a sleep of no number", () => sleep("s", ref("input.n")), "CallRejected", /seconds/],
    [
      "a tool's arguments that do not fit",
      () => call("t", s.tool(undefined, { input: z.object({ n: z.number() }) }), { n: ref("input.n") }),
      "CallRejected",
      /do not fit/,
    ],
    [
      "a child's input that does not fit",
      () => child("c", flow([map("m", 1)], { inputSchema: objectOf({ n: "number" }) }), ref("input")),
      "CallRejected",
      /does not fit/,
    ],
  ])("%s fails the Step, and says why", async (_, step, code, message) => {
    const { failure } = await s.run(flow([step()]), { input: { n: "5" } });
    expect(failure).toEqual({ code, message: expect.stringMatching(message) });
  });

  test("an input that does not fit is refused at dispatch, and a message at any time", async () => {
    const spec = flow([human("h", "Well?")], { inputSchema: objectOf({ n: "integer" }) });
    for (const input of [{ n: "5" }, {}, "text", undefined])
      await expect(s.dispatch(spec, { input })).rejects.toThrow(/does not fit the inputSchema/);
    const run = await s.dispatch(spec, { input: { n: 5 } });
    await expect(s.client.send(run.id, "Hello.")).rejects.toThrow(InvalidArgument);
  });

  test("maxSteps ends a workflow, whatever its Steps tolerate", async () => {
    const each = foreach("each", range(50), [map("m", 1)], { onItemFailure: "skip", onFailure: "continue" });
    const run = await s.dispatch(flow([each], { limits: { maxSteps: 10 } }));
    expect((await run.settled()).failure).toEqual({
      code: "LimitExceeded",
      message: expect.stringContaining("maxSteps"),
    });
    expect((await run.status()).steps).toBe(10);
  });
});

describe("time-outs", () => {
  const SOON = { timeoutSeconds: 0.5 };

  test("a hanging read is cancelled, and can be tried again", async () => {
    const tool = s.tool((input, call) => (tool.inputs.length === 1 ? hanging(input, call) : "ok"));
    const report = await s.run(flow([call("t", tool, {}, { ...SOON, ...retry(5) })]));
    expect(report).toMatchObject({ output: "ok" });
    expect(report.toolCalls[0]!.outcome).toBe("cancelled");
  });

  test("a read that ignores its signal is given up after the grace period", async () => {
    const spec = flow(
      [
        call(
          "t",
          s.tool(() => never),
          {},
          SOON,
        ),
      ],
      { limits: { stopGraceSeconds: 0.05 } },
    );
    expect((await s.run(spec)).failure?.code).toBe("StepTimedOut");
  });

  test("a write is left to finish, and its success counts", async () => {
    const done = gate<string>();
    const write = s.tool(() => done, WRITE);
    const run = await s.dispatch(flow([call("t", write, {}, { ...SOON, ...retry(3) })]));
    await run.record("step_timed_out");
    done.open("written");
    expect((await run.settled()).output).toBe("written");
    expect(write.inputs).toHaveLength(1);
  });

  test("a write that never ends is left until the Run's own time is up, and is then unknown", async () => {
    const write = s.tool(() => never, WRITE);
    const limits = { finishGraceSeconds: 0.1, maxRunningSeconds: 1.5 };
    const report = await s.run(flow([call("t", write, {}, { ...SOON, ...retry(3) })], { limits }));
    expect(report).toMatchObject({ terminalState: "timed_out", toolCalls: [{ outcome: "unknown" }] });
    expect(write.inputs).toHaveLength(1);
  });

  test.each<[string, (write: any) => object]>([
    ["its own Step", (write) => call("t", write)],
    ["a Step around it", (write) => parallel("p", { a: [call("t", write, {}, { onFailure: "continue" })] })],
    ["the Step of its Run", (write) => child("c", flow([call("t", write)]))],
  ])("a write that is cut off by the time-out of %s is never tried again", async (_, around) => {
    const write = s.tool(hanging, { ...WRITE, interruptible: true });
    const { failure } = await s.run(flow([{ ...around(write), timeoutSeconds: 1, ...retry(1) }]));
    expect(write.inputs).toHaveLength(1);
    expect(failure?.code).toBe("OutcomeUnknown");
  });

  test("a child is interrupted, and settles before its Step fails", async () => {
    const run = await s.dispatch(flow([child("c", s.agent({ stall: true }).spec, "Go.", SOON)]));
    await run.settled();
    expect(await s.client.report(run.id, { childDepth: 1 })).toMatchObject({
      failure: { code: "StepTimedOut" },
      children: [{ terminalState: "interrupted" }],
    });
  });

  test.each([human("w", "Well?"), wait("w", "never"), sleep("w", 600)])(
    "a $kind Step's Wait is closed",
    async (step) => {
      const spec = flow([{ ...step, timeoutSeconds: 0.05, onFailure: "continue" }, map("why", ref("errors.w.code"))]);
      expect(await s.run(spec)).toMatchObject({ output: "StepTimedOut", waits: [{ outcome: "cancelled" }] });
    },
  );

  test("a composite cancels all within it, back-offs too, and nothing beside it", async () => {
    const after = s.tool();
    const within = {
      reads: [call("read", s.tool(hanging), {}, { onFailure: "continue", ...retry(9) }), call("after", after)],
      waits: [human("ask", "Well?")],
      backsOff: [call("bad", broken(), {}, { retry: { times: 1, backoffSeconds: 600 } })],
    };
    const timed = [parallel("inner", within, { ...SOON, onFailure: "continue" }), map("why", ref("errors.inner.code"))];
    const run = await s.dispatch(flow([parallel("outer", { timed, beside: [wait("go", "go")] })]));
    await run.record("step_started", ({ path }) => path.endsWith(".why"));
    await s.client.resume(run.id, { event: "go", payload: "went" });
    expect((await run.settled()).output).toEqual({ timed: "StepTimedOut", beside: "went" });
    expect(after.inputs).toEqual([]);
  });
});
