import { describe, expect, test } from "vitest";
import {
  asked,
  attemptEnded,
  attemptStarted,
  given,
  givenRun,
  modelFinished,
  queued,
  settled,
  stopped,
  thinking,
  toolFinished,
  toolStarted,
  waitClosed,
  waitOpened,
} from "../../test/simulation/core/given.js";
import { admission, bodyOf, command, RUN, text } from "../../test/simulation/core/run.js";
import { PENDING_MESSAGES_MAX } from "../limits.js";
import { decide } from "./decide.js";
import { UNKNOWN_OUTCOME } from "./owed.js";

const NEVER_RAN = "The Run was stopped before this call ran.";
const completed = [...asked(), settled("completed")];
const send = (queue: string, fields: object = {}, successor?: object) =>
  command("send", { message: { queue, message: text("Hi."), ...fields }, successor });

describe("admit", () => {
  test("writes the first Record", () => {
    const admit = admission();
    expect(decide(RUN, undefined, command("admit", admit), 5).records).toEqual([
      { seq: 1, timeMs: 5, body: bodyOf("runAdmitted", admit.admission!) },
    ]);
  });

  test("is harmless when repeated", () => given().when(command("admit", admission())).thenWrites());

  test("conflicts with another input", () => {
    given()
      .when(command("admit", admission({}, 0, "Stay.")))
      .thenRefuses("IdempotencyConflict");
  });

  test.each(["interrupt", "resume", "tick"] as const)("must come before %s", (name) => {
    expect(decide(RUN, undefined, command(name), 0)).toMatchObject({ records: [], refusal: { name: "RunNotFound" } });
  });
});

describe("send", () => {
  test.each(["steer", "followUp"])("queues a %s", (queue) => {
    expect(
      given(...thinking)
        .when(send(queue))
        .thenWrites(queued(queue)).entry,
    ).toBe(4);
  });

  test("finds its entry when repeated, even after settlement", () => {
    const keyed = { key: "k", digest: "d" };
    const run = given(queued("steer", keyed), stopped("timed_out"), settled("timed_out"));
    expect(run.when(send("steer", keyed)).thenWrites().entry).toBe(2);
    run.when(send("steer", { ...keyed, digest: "other" })).thenRefuses("IdempotencyConflict");
  });

  test("is refused by a Run that has completed", () =>
    given(...completed)
      .when(send("steer"))
      .thenRefuses("RunSettled"));

  test.each([
    ["nextRun", "live", thinking],
    ["nextRun", "completed", completed],
    ["steer", "being interrupted", [...thinking, stopped("interrupted")]],
    ["followUp", "interrupted", [stopped("interrupted"), settled("interrupted")]],
  ])("passes a %s on from a Run that is %s", (queue, _, history) => {
    expect(
      given(...history)
        .when(send(queue))
        .thenWrites().entry,
    ).toBe(0);
  });

  test("that was passed on joins a live successor as a follow-up, and goes past a settled one", () => {
    given(...thinking)
      .when(send("nextRun", {}, admission()))
      .thenWrites(queued("followUp"));
    expect(
      given(...completed)
        .when(send("steer", {}, admission()))
        .thenWrites().entry,
    ).toBe(0);
  });

  test("is refused past the limit", () => {
    given(...Array(PENDING_MESSAGES_MAX - 1).fill(queued("steer")))
      .when(send("steer"))
      .thenWrites(queued("steer"))
      .when(send("steer"))
      .thenRefuses("LimitExceeded");
  });
});

describe("interrupt", () => {
  const interrupt = command("interrupt", { reason: "No.", by: "Bo", principal: "ann" });
  const stop = stopped("interrupted", { reason: "No.", by: "Bo", principal: "ann" });
  const end = settled("interrupted", { reason: "No." });

  test("settles a queued Run, once", () => given().when(interrupt).thenWrites(stop, end).when(interrupt).thenWrites());

  test("settles a waiting Run at once, with a result for every call", () => {
    given(...asked("destructive", "read"), waitOpened("approval", 1), attemptEnded("parked"))
      .when(interrupt)
      .thenWrites(
        stop,
        waitClosed(5, "cancelled"),
        toolFinished(1, "cancelled", NEVER_RAN),
        toolFinished(2, "cancelled", NEVER_RAN),
        end,
      );
  });

  test("leaves a call in flight to its executor", () => {
    given(...asked("write", "write"), toolStarted(1))
      .when(interrupt)
      .thenWrites(stop, toolFinished(2, "cancelled", NEVER_RAN))
      .when(interrupt)
      .thenWrites();
  });

  test("does not hide that a write had begun before a crash", () => {
    given(...asked("write"), toolStarted(1, { onCrash: "retry" }), attemptEnded("lost"))
      .when(interrupt)
      .thenWrites(stop, toolFinished(1, "unknown", UNKNOWN_OUTCOME), end);
  });
});

describe("losing an Attempt", () => {
  const lose = (attempt = 1) => command("loseAttempt", { attempt });

  test("ends its model call", () => {
    given(...thinking)
      .when(lose())
      .thenWrites(attemptEnded("lost"), modelFinished({ outcome: "lost" }));
  });

  test.each([
    ["retry", []],
    ["report", [toolFinished(1, "unknown", UNKNOWN_OUTCOME)]],
    ["ask", [waitOpened("crash", 1)]],
  ])("applies onCrash: %s", (onCrash, records) => {
    given(...asked("write"), toolStarted(1, { onCrash }))
      .when(lose())
      .thenWrites(attemptEnded("lost"), ...records);
  });

  test("fences one that had not begun", () => {
    const run = given().when(lose()).thenWrites(attemptEnded("lost"));
    expect(() => run.and(attemptStarted(1))).toThrow(/Attempt 1 does not lead to it/);
  });

  test("does nothing to a later one", () => {
    given(attemptStarted(), attemptEnded("handed_back"), attemptStarted(2)).when(lose()).thenWrites();
  });

  test("fails the Run at the limit, which handing back does not count toward", () => {
    const failure = {
      code: "TooManyCrashes",
      message: "2 executors in a row were lost on this Run (limits.maxCrashes).",
    };
    givenRun({ maxCrashes: 2 }, attemptStarted(), attemptEnded("handed_back"))
      .when(lose(2))
      .thenWrites(attemptEnded("lost", 2))
      .when(lose(3))
      .thenWrites(attemptEnded("lost", 3), settled("failed", { failure }));
  });
});
