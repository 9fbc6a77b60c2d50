import type { RunHistory } from "../history.js";
import type { World } from "../world.js";
import { ensure, hasRepeats } from "./check.js";

function checkDelivery({ history }: World, run: RunHistory): void {
  const deliveries = run.all("messagesDelivered");
  const delivered = deliveries.flatMap(({ entries }) => entries);
  ensure(!hasRepeats(delivered), run, "a message was delivered twice");

  for (const call of run.modelCalls) {
    const { seq: startSeq = 0, compaction } = history.startOf(run, call, run.all("modelCallStarted")) ?? {};
    if (compaction) continue;
    const summarisedSeq = run.all("modelCallFinished").findLast((it) => it.compaction && it.seq < startSeq)?.seq ?? 0;
    for (const { seq, message, queue } of run.all("messageQueued")) {
      const delivery = deliveries.find((it) => it.seq < startSeq && it.entries.includes(seq));
      const due = delivery !== undefined;
      const times = call.request.messages.filter(
        ({ role, content }) => role === "user" && content === message?.text,
      ).length;
      const summarised = due && times === 0 && delivery.seq < summarisedSeq;
      ensure(
        times === Number(due) || summarised,
        run,
        `the model call at ${startSeq} was shown message ${seq} ${times} times`,
      );
      ensure(due || queue !== "steer" || seq > startSeq, run, `steer ${seq} missed the model call at ${startSeq}`);
    }
  }

  if (!run.settlement || run.lastStatus instanceof Error || run.lastStatus?.lifecycle !== "settled") return;
  const left = run.all("messageQueued").filter(({ seq }) => !delivered.includes(seq));
  const shown = run.lastStatus.undelivered.map(({ entryId }) => entryId);
  ensure(
    String(shown) === String(left.map(({ seq }) => `${run.runId}:m${seq}`)),
    run,
    "status misstates what is undelivered",
  );
  const hadTurnsLeft = run.all("modelCallStarted").every(({ turn }) => turn < run.limits.maxTurns);
  ensure(
    left.length === 0 || run.settlement.terminalState !== "completed" || !hadTurnsLeft,
    run,
    "it completed with a message unread",
  );
}

/** An accepted message is delivered once or shown as undelivered. A refused one is nowhere. */
export function messages(world: World): void {
  const { history } = world;
  const runs = [...history.runs.values()];
  for (const { request, response, error } of history.callsTo("send")) {
    const target = history.run(request.runId);
    const entries = runs.flatMap((run) =>
      run
        .all("messageQueued")
        .flatMap(({ seq, message }) => (message?.text === request.message.text ? `${run.runId}:m${seq}` : [])),
    );
    ensure(entries.length <= 1, target, `one message was queued as ${entries.join(" and ")}`);
    if (response)
      ensure(entries[0] === response.entryId, target, `message ${response.entryId} was accepted and is not there`);
    else if (error?.name === "RunSettled") {
      const ending = (target.stop ?? target.settlement)?.terminalState;
      ensure(entries.length === 0, target, "a message was refused and queued");
      ensure(
        ending && ending !== "interrupted" && request.queue !== "nextRun",
        target,
        "a message was refused without cause",
      );
    } else if (error?.name === "InvalidArgument") {
      const { workflow, lineage } = target.admission;
      const needsSuccessor = request.queue === "nextRun" || target.stop?.terminalState === "interrupted";
      ensure(
        entries.length === 0 && (workflow || (lineage.length > 0 && needsSuccessor)),
        target,
        `a send got ${error}`,
      );
    } else {
      const excused = error?.name === "Unavailable" || runs.some(({ plant }) => plant && plant.error === error?.name);
      ensure(excused, target, `a send got ${error}`);
    }
  }
  for (const run of runs) checkDelivery(world, run);
}
