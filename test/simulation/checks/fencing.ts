import type { World } from "../world.js";
import { ensure } from "./check.js";

/** Guarantee 4: only the current Attempt appends, and an executor that wakes up after its Lease starts no call. */
export function fencing({ history, settings: { leaseMs, weather } }: World): void {
  // News of an Attempt's end takes time, so a call may begin just after it. A Lease bounds that time at worst.
  const newsIsPrompt =
    weather.slow === 0 &&
    history.faults.every(
      ({ kind, process }) => kind !== "cutOff" && kind !== "blackout" && /^(log|gateway)/.test(process.name),
    );
  const lateMsMax = newsIsPrompt ? 10 : leaseMs;

  for (const run of history.runs.values()) {
    let [latest, holder] = [0, 0];
    for (const { attempt, records } of run.commits) {
      for (const [index, { seq, body }] of records.entries()) {
        if (body?.$case === "attemptStarted") {
          ensure(holder === 0 && body.value.attempt > latest, run, `Record ${seq} starts an Attempt out of turn`);
          latest = holder = body.value.attempt;
        }
        ensure(
          index > 0 || attempt === 0 || attempt === holder,
          run,
          `Attempt ${attempt} appended Record ${seq} without holding the Run`,
        );
        if (body?.$case === "attemptEnded") [latest, holder] = [body.value.attempt, 0];
      }
    }

    for (const { what, call, start } of history.startsIn(run)) {
      const endedMs = (start && run.endOf(start.proposer)?.storedMs) ?? Infinity;
      const lateMs = call.startMs - endedMs;
      ensure(lateMs <= lateMsMax, run, `${what} began ${Math.round(lateMs)} ms after its Attempt had ended`);
      const overslept = call.process.freezes.some(
        ({ fromMs, toMs }) => toMs - fromMs >= leaseMs && endedMs <= toMs && toMs <= call.startMs,
      );
      ensure(!overslept, run, `${call.process.name} woke up after its Attempt had ended, and began ${what}`);
    }
  }
}
