import { describe, test } from "vitest";
import {
  asked,
  attemptEnded,
  given,
  settled,
  stopped,
  thinking,
  toolFinished,
  toolStarted,
  waitClosed,
  waitOpened,
} from "../../test/simulation/core/given.js";
import { bodyOf, command, RUN, text } from "../../test/simulation/core/run.js";
import { digestOf } from "../ids.js";
import { UNKNOWN_OUTCOME } from "./owed.js";

const resume = (wait: number, fields: object) => command("resume", { waitId: `${RUN}:w${wait}`, ...fields });
/** It is stored, so a repeat must get the same one from every release. */
const decided = (approved: boolean | undefined, payload = "") => ({ digest: digestOf(String(approved), payload, "") });

describe("an approval", () => {
  const two = given(
    ...asked("destructive", "destructive"),
    waitOpened("approval", 1),
    waitOpened("approval", 2),
    attemptEnded("parked"),
  );

  test("records who gave it", () => {
    const who = { by: "Bo", principal: "ann" };
    two.when(resume(6, { approved: true, ...who })).thenWrites(waitClosed(6, "approved", { ...who, ...decided(true) }));
  });

  test("that is denied gives the model the reason", () => {
    two
      .when(resume(5, { approved: false, payload: text("Too much.") }))
      .thenWrites(
        waitClosed(5, "denied", decided(false, "Too much.")),
        toolFinished(1, "denied", "A person denied this call, so it was not run. The reason given: Too much."),
      );
  });

  test("can be repeated but not contradicted, and leaves the next one open", () => {
    const approved = two.and(waitClosed(5, "approved", decided(true)));
    approved.when(resume(5, { approved: true })).thenWrites();
    approved.when(resume(5, { approved: false })).thenRefuses("AlreadyDecided");
  });

  test.each([
    ["no Wait named", command("resume", { approved: true }), "InvalidArgument"],
    ["no decision", resume(5, { payload: text("approve") }), "InvalidArgument"],
    ["changed arguments", resume(5, { approved: true, payload: text("Half.") }), "InvalidArgument"],
    ["an event", resume(5, { approved: true, event: "paid" }), "InvalidArgument"],
    ["an unknown Wait", resume(4, { approved: true }), "WaitNotFound"],
    ["another Run's Wait", command("resume", { approved: true, waitId: `f${RUN.slice(1)}:w5` }), "WaitNotFound"],
  ])("with %s changes nothing", (_, malformed, error) => two.when(malformed).thenRefuses(error));

  test("is too late at expiry, even if no timer has fired", () => {
    const one = given(...asked("destructive"), waitOpened("approval", 1), attemptEnded("parked"));
    const reason = "A Wait was not answered within 60 s (limits.maxWaitSeconds).";
    one
      .at(59_999)
      .when(resume(5, { approved: true }))
      .thenWrites(waitClosed(5, "approved", decided(true)));
    one
      .at(60_000)
      .when(resume(5, { approved: true }))
      .thenRefuses(
        "SuspensionExpired",
        waitClosed(5, "expired"),
        stopped("abandoned", { reason }),
        toolFinished(1, "cancelled", "The Run was stopped before this call ran."),
        settled("abandoned", { reason }),
      );
  });

  test("is too late after an interrupt", () => {
    given(...asked("destructive"), waitOpened("approval", 1), stopped("interrupted"), waitClosed(5, "cancelled"))
      .and(toolFinished(1, "cancelled", ""), settled("interrupted"))
      .when(resume(5, { approved: true }))
      .thenRefuses("RunNotSuspended");
  });
});

describe("a call whose outcome is unknown", () => {
  const crashed = given(
    ...asked("write"),
    toolStarted(1, { onCrash: "ask" }),
    attemptEnded("lost"),
    waitOpened("crash", 1),
  );

  test("can be run again", () =>
    crashed.when(resume(7, { approved: true })).thenWrites(waitClosed(7, "approved", decided(true))));

  test("stays unknown if it is not", () => {
    crashed
      .when(resume(7, { approved: false }))
      .thenWrites(waitClosed(7, "denied", decided(false)), toolFinished(1, "unknown", UNKNOWN_OUTCOME));
  });

  test("can be given its real result", () => {
    crashed
      .when(resume(7, { payload: text("Paid.") }))
      .thenWrites(waitClosed(7, "answered", decided(undefined, "Paid.")), toolFinished(1, "ok", "Paid."));
  });
});

describe("answers and events", () => {
  const paid = command("resume", { event: "paid", payload: text("5"), key: "k" });
  const keyed = { key: digestOf("k", "paid"), ...decided(undefined, "5") };

  test("the only question needs no id, but needs an answer", () => {
    const run = given(...asked("read"), waitOpened("question", 1));
    run.when(command("resume")).thenRefuses("InvalidArgument");
    run
      .when(command("resume", { payload: text("Blue.") }))
      .thenWrites(waitClosed(5, "answered", decided(undefined, "Blue.")), toolFinished(1, "ok", "Blue."));
  });

  test("a repeated event does not answer a second Wait", () => {
    given(
      ...asked("read", "read"),
      waitOpened("event", 1, { event: "paid" }),
      waitOpened("event", 2, { event: "paid" }),
    )
      .when(paid)
      .thenWrites(waitClosed(5, "answered", keyed), toolFinished(1, "ok", "5"))
      .when(paid)
      .thenWrites();
  });

  test("an early event is kept, unless the Run is stopping", () => {
    given(...thinking)
      .when(paid)
      .thenWrites(bodyOf("eventReceived", { event: "paid", payload: text("5"), ...keyed }));
    given(...thinking, stopped("interrupted"))
      .when(paid)
      .thenRefuses("RunNotSuspended");
  });

  test("nobody can end a sleep", () => {
    given(...asked("read"), waitOpened("time", 1))
      .when(resume(5, { payload: text("Up.") }))
      .thenRefuses("InvalidArgument");
  });
});
