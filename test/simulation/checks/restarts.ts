import type { World } from "../world.js";
import { ensure } from "./check.js";

/** A timer's own rounding. */
const SLACK_MS = 5;

/** Whether nothing happened that may cost an executor its Leases. */
function wasGentle({ history: { faults }, settings: { weather } }: World): boolean {
  const onExecutors = faults.filter(({ process }) => process.name.startsWith("executor"));
  const handsBack = faults.every(({ kind }) => kind === "shutDown") && onExecutors.length === faults.length;
  const sparesExecutors =
    onExecutors.length === 0 && faults.every(({ kind }) => kind === "crash" || kind === "shutDown");
  return weather.slow === 0 && (handsBack || sparesExecutors);
}

/** A shutdown cancels interruptible calls on time and counts as no crash. Restarting another service disturbs no Run. */
export function restarts(world: World): void {
  const { history } = world;
  for (const run of history.runs.values()) {
    for (const call of [...run.modelCalls, ...run.toolCalls.filter(({ tool }) => tool.interruptible)]) {
      const { process, startMs, endMs, abortMs = 0 } = call;
      const dueMs = Math.max(startMs, history.drainedMs.get(process) ?? Infinity) + SLACK_MS;
      const onTime = Math.min(endMs, abortMs) <= dueMs || process.freezes.length > 0;
      ensure(onTime, run, `a call outlasted the time that ${process.name} had to drain`);
    }
    const lost = run.all("attemptEnded").find(({ reason }) => reason === "lost");
    ensure(
      !lost || run.plant || !wasGentle(world),
      run,
      `Attempt ${lost?.attempt} counts as a crash, and no executor was harmed`,
    );
  }
}
