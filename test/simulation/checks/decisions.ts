import type { RunHistory, UserCall } from "../history.js";
import type { World } from "../world.js";
import { ensure, hasRepeats } from "./check.js";

const TOO_LATE = ["AlreadyDecided", "RunNotSuspended", "SuspensionExpired"];
const MALFORMED = [...TOO_LATE, "InvalidArgument", "WaitNotFound", "AccessDenied"];

function checkDecision(run: RunHistory, { request, response, error, endMs }: UserCall): void {
  const closing = run.closingOf(Number(request.waitId.split(":w")[1]));
  ensure(
    closing && closing.storedMs <= endMs!,
    run,
    `${request.by} got ${error?.name ?? "success"}, and the Wait stayed open`,
  );
  const meant = request.approved === undefined ? "answered" : request.approved ? "approved" : "denied";
  if (response)
    return ensure(closing.outcome === meant, run, `${request.by} ${meant} a Wait that is ${closing.outcome}`);
  const due = { expired: ["SuspensionExpired"], cancelled: ["RunNotSuspended", "SuspensionExpired"] }[
    closing.outcome as string
  ];
  ensure(
    (due ?? ["AlreadyDecided"]).includes(error!.name),
    run,
    `${request.by} got ${error!.name} on a Wait that is ${closing.outcome}`,
  );
}

/** A decision or an event that is accepted counts once. Any other gets its typed error and changes nothing. */
export function decisions({ history }: World): void {
  for (const call of history.callsTo("resume")) {
    const { request, response, error, malformed } = call;
    const run = history.run(request.runId);
    const tree = history.treeOf(run);
    const owner = tree.find(({ runId }) => request.waitId?.startsWith(runId)) ?? run;
    const traces = tree
      .flatMap((below) => [...below.all("waitClosed"), ...below.all("eventReceived")])
      .filter(({ by }) => by === request.by).length;
    ensure(traces <= (malformed ? 0 : 1), run, `the resume of ${request.by} left ${traces} Records`);
    if (error && (error.name === "Unavailable" || tree.some(({ plant }) => plant?.error === error.name))) continue;
    // The Run that was named cannot tell that the Wait of a corrupt log is below it.
    if (error && owner !== run && owner.plant) continue;

    if (error) {
      ensure((malformed ? MALFORMED : TOO_LATE).includes(error.name), run, `${request.by} got ${error}`);
      ensure(traces === 0, run, `${request.by} got ${error.name}, and changed the Run`);
    }
    if (malformed) ensure(!response, run, `the malformed resume of ${request.by} was accepted`);
    else if (request.waitId) checkDecision(owner, call);
    else if (response) ensure(traces === 1, run, `the event of ${request.by} was accepted and lost`);
  }

  for (const run of history.runs.values()) {
    const taken = run.all("waitClosed").flatMap(({ eventSeq }) => eventSeq || []);
    ensure(!hasRepeats(taken), run, "one event answered two Waits");
  }
}
