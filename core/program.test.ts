import fc from "fast-check";
import { expect, test } from "vitest";
import { anyLog, recordsOf } from "../test/simulation/core/any-log.js";
import {
  attemptEnded,
  given,
  modelFinished,
  thinking,
  toolFinished,
  toolStarted,
  waitClosed,
  waitOpened,
} from "../test/simulation/core/given.js";
import { bodyOf, finishTool, route } from "../test/simulation/core/run.js";
import { digestOf } from "./ids.js";
import { Journals, RUN_CODE } from "./program.js";
import { Transcript } from "./transcript.js";

const SEEDED = { seed: 1, numRuns: 1000 };

const requested = (call: number, effect: string, parent = 1, name = `t${call}`) =>
  bodyOf("callRequested", { parent, call: { call, name, argumentsJson: "{}", effect } });

/** Records 2 to 4: the model has asked for a program, and for a read after it. */
const asked = [
  ...thinking,
  modelFinished({
    outcome: "ok",
    finishReason: "stop",
    toolCalls: [
      { call: 1, name: RUN_CODE, effect: "write" },
      { call: 2, name: "t2", effect: "read" },
    ],
  }),
];
const started = (call: number) => toolStarted(call, { name: RUN_CODE, onCrash: "retry", interruptible: true });
const running = [...asked, started(1)];

test.each([
  ["call 1 is not a running program", asked, requested(3, "read")],
  ["call 3 is not a running program", [...running, requested(3, "read"), toolStarted(3)], requested(4, "read", 3)],
  ["only a model's program", [...running, requested(3, "read", 1, RUN_CODE), started(3)], requested(4, "read", 3)],
  ["its call is out of order", running, requested(4, "read")],
  ["call 4 is behind another", [...running, requested(3, "write"), requested(4, "read")], toolStarted(4)],
  ["call 3 is destructive and not approved", [...running, requested(3, "destructive")], toolStarted(3)],
  ["call 3 has been cancelled", [...running, requested(3, "read"), toolFinished(1, "error", "")], toolStarted(3)],
  [
    "call 2 is behind another",
    [...running, requested(3, "write"), toolStarted(3), toolFinished(1, "error", "")],
    toolStarted(2),
  ],
  ["a call is in flight", [...running, waitOpened("approval", 2)], attemptEnded("parked")],
])("a log is impossible where %s", (reason, before, body) => {
  const run = given(...before);
  expect(() => run.and(body)).toThrow(reason);
});

test("a Run parks while its program waits for an approval, and the program is then ready to run again", () => {
  const { state } = given(...running, requested(3, "destructive"), waitOpened("approval", 3), attemptEnded("parked"));
  expect(state.calls.map(({ stage }) => stage)).toEqual(["ready", "ready", "waiting"]);
});

test("a program that ends closes its Waits and the calls that had not begun, in the same Commit", () => {
  const cancelled = (call: number) => toolFinished(call, "cancelled", "Its program ended before this call ran.");
  given(...running, requested(3, "destructive"), requested(4, "write"), waitOpened("approval", 3))
    .whenExecutor(finishTool(1, "error", "It threw."))
    .thenWrites(
      toolFinished(1, "error", "It threw.", { name: RUN_CODE, digest: digestOf(RUN_CODE, "{}", "It threw.") }),
      waitClosed(8, "cancelled"),
      cancelled(3),
      cancelled(4),
    )
    .whenExecutor(route(2))
    .thenWrites(toolStarted(2));
});

test("in any log, a program's calls stay out of the conversation, are journalled in order and do not outlive it", () => {
  const seen = { calls: 0, answers: 0, parks: 0, leftBehind: 0 };
  const property = fc.property(anyLog(), (log) => {
    const [transcript, journals] = [new Transcript(), new Journals()];
    const parents = new Map<number, number>();
    const ended: number[] = [];
    for (const { records, state } of log) {
      for (const record of records) {
        transcript.add(record);
        journals.add(record);
        const { $case, value } = record.body as any;
        if ($case === "callRequested") parents.set(value.call.call, value.parent);
        if ($case === "toolCallFinished") ended.push(value.call);
        if ($case === "toolCallStarted" || $case === "waitOpened") expect(ended).not.toContain(parents.get(value.call));
      }
      for (const { call, name, started, parent, stage } of state.calls) {
        if (ended.includes(parent)) expect([stage, state.held, ++seen.leftBehind > 0]).toEqual(["running", true, true]);
        if (name !== RUN_CODE || !journals.of(call)) continue;
        const { calls, answers } = journals.of(call)!;
        expect(started).toBe(true);
        expect(calls.map((own) => own.call)).toEqual([...parents.keys()].filter((own) => parents.get(own) === call));
        expect(answers.map(({ index }) => calls[index].call)).toEqual(ended.filter((own) => parents.get(own) === call));
        seen.answers += answers.length;
        if (state.parked && calls.length > 0) seen.parks++;
      }
    }
    expect(transcript.entries.filter((entry) => entry.role === "tool" && parents.has(entry.call.call))).toEqual([]);
    if (recordsOf(log).at(-1)?.body?.$case === "runSettled")
      expect([...parents.keys()].filter((call) => !ended.includes(call))).toEqual([]);
    seen.calls += parents.size;
  });
  fc.assert(property, SEEDED);
  expect(Object.entries(seen).filter(([, count]) => count === 0)).toEqual([]);
});
