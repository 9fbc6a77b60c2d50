import { describe, test } from "vitest";
import {
  asked,
  attemptEnded,
  attemptStarted,
  given,
  givenRun,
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
import { bodyOf, finishModel, finishTool, route } from "../../test/simulation/core/run.js";
import { digestOf } from "../ids.js";
import { UNKNOWN_OUTCOME } from "./owed.js";

const startModel = { kind: "startModelCall", model: "m", prompt: undefined } as const;
const done = { outcome: "ok", text: "Done.", finishReason: "stop" };
const delivered = (...entries: number[]) => bodyOf("messagesDelivered", { entries });
const digest = (call: number, result: string) => ({ digest: digestOf(`t${call}`, "{}", result) });

describe("a Turn", () => {
  test("with no calls completes the Run in the same Commit", () => {
    given(...thinking)
      .whenExecutor(finishModel(done))
      .thenWrites(modelFinished(done), settled("completed"));
  });

  test("takes steers at once, and follow-ups when the model has finished", () => {
    given(queued("followUp"), queued("steer"), attemptStarted())
      .whenExecutor(startModel)
      .thenWrites(delivered(3), modelStarted())
      .whenExecutor(finishModel(done), startModel)
      .thenWrites(modelFinished(done), delivered(2), modelStarted(2));
  });

  test("that a steer arrived during is not the last", () => {
    given(...thinking, queued("steer"))
      .whenExecutor(finishModel(done), startModel)
      .thenWrites(modelFinished(done), delivered(4), modelStarted(2));
  });

  test("past the limit is not begun", () => {
    const failure = { code: "LimitExceeded", message: "The model had not finished after 1 Turns (limits.maxTurns)." };
    givenRun({ maxTurns: 1 }, ...asked("read"), toolStarted(1))
      .whenExecutor(finishTool(1, "ok", "5"))
      .thenWrites(toolFinished(1, "ok", "5", digest(1, "5")), settled("failed", { failure }));
  });

  test("that the token limit cut runs none of its calls", () => {
    const cut = { outcome: "ok", finishReason: "length", toolCalls: [{ call: 1, name: "t1", effect: "write" }] };
    const why = "Your reply was cut off by the token limit, so this call was not run. Ask again, more briefly.";
    given(...thinking)
      .whenExecutor(finishModel(cut))
      .thenWrites(modelFinished(cut), toolFinished(1, "rejected", why));
  });

  test("that fails backs off for twice as long each time, and then fails the Run", () => {
    const failed = { outcome: "failed", failure: { code: "ModelUnavailable", message: "503" } };
    const fail = finishModel(failed, { afterMs: 0, jitter: 1 });
    givenRun({ maxModelRetries: 2 }, ...thinking)
      .whenExecutor(fail, startModel, fail, startModel, fail)
      .thenWrites(
        ...[1000, 2000].flatMap((retryTimeMs) => [modelFinished({ ...failed, retryTimeMs }), modelStarted()]),
        modelFinished(failed),
        settled("failed", { failure: failed.failure }),
      );
  });

  test("that fails waits for as long as the provider asks, and the jitter on top", () => {
    const failed = { outcome: "failed", failure: { code: "ModelUnavailable" } };
    given(...thinking)
      .whenExecutor(finishModel(failed, { afterMs: 7000, jitter: 0.5 }))
      .thenWrites(modelFinished({ ...failed, retryTimeMs: 7250 }));
  });

  test("that a stop cancels keeps its words", () => {
    const partial = { outcome: "cancelled", text: "So f" };
    given(...thinking, stopped("interrupted"))
      .whenExecutor(finishModel(partial))
      .thenWrites(modelFinished(partial), settled("interrupted"));
  });
});

describe("the tool path", () => {
  const approval = (toolDigest = "d1") => waitOpened("approval", 1, { toolDigest });

  test("overlaps reads, and runs a write alone", () => {
    given(...asked("read", "read", "write", "read"))
      .whenExecutor(route(1), route(2), route(3), route(4))
      .thenWrites(toolStarted(1), toolStarted(2))
      .and(toolFinished(1, "ok", ""), toolFinished(2, "ok", ""))
      .whenExecutor(route(3), route(4))
      .thenWrites(toolStarted(3));
  });

  test("gates a call that was recorded as destructive, whatever the executor says of it", () => {
    given(...asked("destructive"))
      .whenExecutor(route(1))
      .thenWrites(approval());
  });

  test("records the policy's approval like a person's", () => {
    given(...asked("destructive"))
      .whenExecutor(route(1, { approval: "policy" }))
      .thenWrites(approval(), waitClosed(5, "approved", { by: "policy" }), toolStarted(1));
  });

  test("runs an approved call, unless the tool has changed since", () => {
    const approved = given(...asked("write"), approval(), waitClosed(5, "approved"));
    approved.whenExecutor(route(1, { approval: "person" })).thenWrites(toolStarted(1));
    approved.whenExecutor(route(1, { toolDigest: "d2" })).thenWrites(approval("d2"));
  });

  test("gives a refusal as the result, unless the call may have taken effect before a crash", () => {
    const deny = route(1, { kind: "refused", outcome: "denied", message: "No." });
    given(...asked("write"))
      .whenExecutor(deny)
      .thenWrites(toolFinished(1, "denied", "No.", digest(1, "No.")));
    given(...asked("write"), toolStarted(1, { onCrash: "retry" }), attemptEnded("lost"), attemptStarted(2))
      .whenExecutor(deny)
      .thenWrites(toolFinished(1, "unknown", UNKNOWN_OUTCOME));
  });

  test("gives an early event to the first call that waits for it", () => {
    const waits = (call: number) => route(call, { action: { kind: "event", event: "paid" } });
    given(...asked("read", "read"), bodyOf("eventReceived", { event: "paid" }))
      .whenExecutor(waits(1), waits(2))
      .thenWrites(
        waitOpened("event", 1, { event: "paid" }),
        waitClosed(6, "answered", { eventSeq: 5 }),
        toolFinished(1, "ok", "Payload 5."),
        waitOpened("event", 2, { event: "paid" }),
      );
  });

  test.each([
    ["read", toolFinished(1, "cancelled", "The Run was stopped before this call finished.")],
    ["write", toolFinished(1, "unknown", UNKNOWN_OUTCOME)],
  ])("says what is known of a cancelled %s", (effect, result) => {
    given(...asked(effect), toolStarted(1), stopped("interrupted"))
      .whenExecutor(finishTool(1, "cancelled"))
      .thenWrites(result, settled("interrupted"));
  });
});

describe("a model that goes round in circles", () => {
  const toolCalls = [1, 2, 3].map((call) => ({ call, name: "t3", effect: "read" }));
  const running = given(
    ...thinking,
    modelFinished({ ...done, toolCalls }),
    toolStarted(1),
    toolStarted(2),
    toolStarted(3),
  );
  const twice = (outcome: string, fields: object = {}) =>
    running.and(...[1, 2].map((call) => toolFinished(call, outcome, "", { name: "t3", ...fields })));

  test("is told at the third failure of a tool", () => {
    const notice = "t3 has failed 3 times in a row. Stop calling it: try another way, or say what went wrong.";
    twice("error")
      .whenExecutor(finishTool(3, "error", "x"))
      .thenWrites(toolFinished(3, "error", "x", { notice, ...digest(3, "x") }));
  });

  test("is told at the third same result", () => {
    const notice =
      "You have made this exact call 3 times and got the same result. Stop repeating it, and use what you have.";
    twice("ok", digest(3, "x"))
      .whenExecutor(finishTool(3, "ok", "x"))
      .thenWrites(toolFinished(3, "ok", "x", { notice, ...digest(3, "x") }));
  });

  test("is not one whose calls were denied", () => {
    twice("denied")
      .whenExecutor(finishTool(3, "error", "x"))
      .thenWrites(toolFinished(3, "error", "x", digest(3, "x")));
  });
});
