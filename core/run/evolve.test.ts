import fc from "fast-check";
import { expect, test } from "vitest";
import { anyLog, randomCommand, recordsOf } from "../../test/simulation/core/any-log.js";
import {
  asked,
  attemptEnded,
  attemptStarted,
  given,
  modelFinished,
  modelStarted,
  queued,
  settled,
  stopped,
  thinking,
  toolFinished,
  toolStarted,
  waitClosed,
  waitOpened,
} from "../../test/simulation/core/given.js";
import { bodyOf, command, RUN, SCOPE } from "../../test/simulation/core/run.js";
import { Random } from "../../test/simulation/machine/random.js";
import { CorruptLog } from "../errors.js";
import { decide } from "./decide.js";
import { admitted, evolve } from "./evolve.js";
import { owed } from "./owed.js";

const SEEDED = { seed: 1, numRuns: 500 };
const fold = ([first, ...rest]) => rest.reduce(evolve, admitted(RUN, SCOPE, first));
const delivered = bodyOf("messagesDelivered", { entries: [2] });

test.each([
  ["the Run is already admitted", [], bodyOf("runAdmitted", {})],
  ["Attempt 1 does not lead to it", [attemptStarted()], attemptStarted(2)],
  ["Attempt 2 does not hold the Run", [attemptStarted()], attemptEnded("lost", 2)],
  ["there is nothing to wait for", [attemptStarted()], attemptEnded("parked")],
  ["a call is in flight", thinking, attemptEnded("parked")],
  ["no Attempt holds the Run", [], modelStarted()],
  ["Turn 1 is next", [attemptStarted()], modelStarted(2)],
  ["a call has no result", asked("read"), modelStarted(2)],
  [
    "only its own Attempt can know how a model call ended",
    [...thinking, attemptEnded("lost")],
    modelFinished({ outcome: "ok" }),
  ],
  ["nothing stopped the Run", thinking, modelFinished({ outcome: "cancelled" })],
  ["call 1 is destructive and not approved", asked("destructive"), toolStarted(1)],
  ["call 2 is behind another", asked("write", "read"), toolStarted(2)],
  ["call 1 is running", [...asked("write"), toolStarted(1)], toolStarted(1)],
  ["call 1 is closed", [...asked("write"), waitOpened("approval", 1), waitClosed(5, "denied")], toolStarted(1)],
  ["the Run is ending", [...asked("read"), stopped("interrupted")], toolStarted(1)],
  ["call 1 is not running", asked("read"), toolFinished(1, "ok", "")],
  ["call 1 is not open", [...asked("read"), toolFinished(1, "denied", "")], toolFinished(1, "denied", "")],
  [
    "a Wait for a question cannot be approved",
    [...asked("read"), waitOpened("question", 1)],
    waitClosed(5, "approved"),
  ],
  ["a message is not queued", [queued("steer"), attemptStarted(), delivered], delivered],
  ["its idempotency key has been used", [queued("steer", { key: "k" })], queued("steer", { key: "k" })],
  ["a stop cannot end a Run as completed", [], stopped("completed")],
  ["nothing ends the Run as completed", [], settled("completed")],
  ["the Run has settled", [...asked(), settled("completed")], queued("steer")],
])("a Record is refused where %s", (reason, history, body) => {
  const run = given(...history);
  expect(() => run.and(body)).toThrow(
    new CorruptLog(`Record ${history.length + 2} of Run ${RUN} is impossible: ${reason}.`),
  );
});

test("whatever is decided folds to the same state, and leaves nothing half written", () => {
  const property = fc.property(anyLog(), (log) => {
    expect(fold(recordsOf(log))).toEqual(log.at(-1)!.state);
    expect(log.flatMap(({ state }) => owed(state)).filter(({ kind }) => kind === "record")).toEqual([]);
  });
  fc.assert(property, SEEDED);
});

test("a command never changes a state in place, and a refused one writes only what was due anyway", () => {
  const property = fc.property(anyLog(), fc.nat(), fc.nat(30_000), (log, seed, laterMs) => {
    const random = new Random(seed);
    const { state } = random.pick(log);
    const before = structuredClone(state);
    const nowMs = state.timeMs + laterMs;
    const { refusal, records } = decide(RUN, state, randomCommand(random, state), nowMs);
    expect(state).toEqual(before);
    if (refusal) expect(records).toEqual(decide(RUN, state, command("tick"), nowMs).records);
  });
  fc.assert(property, SEEDED);
});

test("a log is refused if a Record is dropped, repeated, moved or dated before the last", () => {
  const property = fc.property(anyLog(), fc.nat(), (log, place) => {
    const records = recordsOf(log);
    fc.pre(records.length > 1);
    const index = place % (records.length - 1);
    const [record, next] = records.slice(index);
    for (const instead of [
      [next],
      [record, record, next],
      [next, record],
      [record, { ...next, timeMs: record.timeMs - 1 }],
    ]) {
      expect(() => fold(records.toSpliced(index, 2, ...instead))).toThrow(CorruptLog);
    }
  });
  fc.assert(property, SEEDED);
});

test("a settled log is refused if the start or end of a call or a Wait is missing, even with no gap", () => {
  const paired = ["modelCallStarted", "modelCallFinished", "toolCallFinished", "waitOpened", "waitClosed"];
  const harmless = bodyOf("eventReceived", { event: "other" });
  const property = fc.property(anyLog(), (log) => {
    fc.pre(log.at(-1)!.state.settlement !== undefined);
    const records = recordsOf(log);
    for (const [index, record] of records.entries()) {
      if (!paired.includes(record.body!.$case)) continue;
      expect(() => fold(records.with(index, { ...record, body: harmless }))).toThrow(CorruptLog);
    }
  });
  fc.assert(property, { ...SEEDED, numRuns: 200 });
});
