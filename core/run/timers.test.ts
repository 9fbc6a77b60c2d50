import fc from "fast-check";
import { expect, test } from "vitest";
import { anyLog } from "../../test/simulation/core/any-log.js";
import {
  asked,
  attemptEnded,
  attemptStarted,
  given,
  givenRun,
  modelFinished,
  settled,
  stopped,
  thinking,
  toolFinished,
  toolStarted,
  waitClosed,
  waitOpened,
} from "../../test/simulation/core/given.js";
import { command, RUN } from "../../test/simulation/core/run.js";
import { decide } from "./decide.js";
import { UNKNOWN_OUTCOME } from "./owed.js";
import { standingOf } from "./standing.js";

const tick = (liveAttempt = 0) => command("tick", { liveAttempt });

/** Nothing happens a millisecond earlier. */
function dueAt(run: ReturnType<typeof given>, timeMs: number, liveAttempt = 0) {
  run
    .at(timeMs - 1)
    .when(tick(liveAttempt))
    .thenWrites();
  return run.at(timeMs).when(tick(liveAttempt));
}

test("a sleep ends with a result", () => {
  const run = given(...asked("read"), waitOpened("time", 1, { untilTimeMs: 500 }), attemptEnded("parked"));
  dueAt(run, 500).thenWrites(waitClosed(5, "elapsed"), toolFinished(1, "ok", "The time has passed."));
});

test("a deadline leaves out the time spent waiting", () => {
  const reason = "The deadline of 10 s passed (deadlineSeconds).";
  const run = givenRun({ deadlineSeconds: 10 }, ...asked("destructive"), waitOpened("approval", 1))
    .at(4000)
    .and(attemptEnded("parked"))
    .at(50_000)
    .and(waitClosed(5, "denied"), toolFinished(1, "denied", ""));
  dueAt(run, 56_000).thenWrites(stopped("timed_out", { reason }), settled("timed_out", { reason }));
});

test("a Run that no executor takes is abandoned", () => {
  const reason = "No executor took the Run within 3 s (limits.maxQueueSeconds).";
  dueAt(givenRun({ maxQueueSeconds: 3 }), 3000).thenWrites(
    stopped("abandoned", { reason }),
    settled("abandoned", { reason }),
  );
});

test("running time passes only under an executor that is known to be alive", () => {
  const run = givenRun({ maxRunningSeconds: 2 }, attemptStarted())
    .at(9000)
    .and(attemptEnded("lost"), attemptStarted(2));
  const reason = "The Run ran for 2 s (limits.maxRunningSeconds).";
  run.at(99_000).when(tick()).thenWrites();
  dueAt(run, 11_000, 2).thenWrites(stopped("timed_out", { reason }), settled("timed_out", { reason }));
});

test("a model call that ignores a stop is left behind after the grace period", () => {
  const run = givenRun({ stopGraceSeconds: 1 }, ...thinking, stopped("interrupted"));
  dueAt(run, 1000).thenWrites(attemptEnded("revoked"), modelFinished({ outcome: "lost" }), settled("interrupted"));
});

test("a call that is not interruptible gets the longer grace period", () => {
  const run = givenRun(
    { stopGraceSeconds: 1, finishGraceSeconds: 30 },
    ...asked("write"),
    toolStarted(1),
    stopped("interrupted"),
  );
  dueAt(run, 30_000).thenWrites(
    attemptEnded("revoked"),
    toolFinished(1, "unknown", UNKNOWN_OUTCOME),
    settled("interrupted"),
  );
});

test("a Run's standing names the exact time at which a tick next writes, and ticks alone settle any Run", () => {
  const property = fc.property(anyLog(), (log) => {
    let { state } = log.at(-1)!;
    for (let ticks = 0; !state.settlement; ticks++) {
      expect(ticks).toBeLessThan(10);
      const { dueTimeMs, overrunTimeMs } = standingOf(state);
      const dueMs = Math.min(dueTimeMs || Infinity, overrunTimeMs || Infinity);
      expect(dueMs).toBeLessThan(Infinity);
      if (dueMs > state.timeMs) expect(decide(RUN, state, tick(state.attempt), dueMs - 1).records).toEqual([]);
      const decision = decide(RUN, state, tick(state.attempt), dueMs);
      expect(decision.records).not.toEqual([]);
      state = decision.state!;
    }
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
