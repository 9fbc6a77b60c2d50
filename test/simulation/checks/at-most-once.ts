import type { World } from "../world.js";
import { ensure } from "./check.js";

/** Guarantee 3: a tool that is not safe to retry never runs twice, unless a person says so each time. */
export function atMostOnce({ history }: World): void {
  for (const run of history.runs.values()) {
    for (const { call, tool } of run.toolCalls) {
      const times = run.toolCalls.filter((other) => other.call === call).length;
      const permitted = run
        .all("waitOpened")
        .filter(
          (wait) => wait.call === call && wait.kind === "crash" && run.closingOf(wait.seq)?.outcome === "approved",
        );
      const timesMax = { retry: Infinity, report: 1, ask: 1 + permitted.length }[tool.onCrash];
      ensure(times <= timesMax, run, `call ${call} ran ${tool.name} ${times} times`);

      // A model that is told that a write never ran will ask for it again.
      const outcome = run.resultOf(call)?.outcome ?? "unknown";
      const admitsIt = tool.effect === "read" || ["ok", "error", "unknown"].includes(outcome);
      ensure(admitsIt, run, `call ${call} ran ${tool.name}, and is recorded as ${outcome}`);
    }
  }
}
