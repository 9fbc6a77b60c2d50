import type { Fact, History, RunHistory } from "../history.js";
import type { World } from "../world.js";
import { ensure } from "./check.js";

/** Whether a write of this call, or of a child that it started and that did not complete, may have taken effect. */
function isInDoubt(history: History, run: RunHistory, call: number): boolean {
  if (run.resultOf(call)?.outcome === "unknown") return true;
  const child = history.runs.get(
    run.all("waitOpened").find((wait) => wait.call === call && wait.child)?.childRunId ?? "",
  );
  if (!child || child.settlement?.terminalState === "completed") return false;
  return history
    .treeOf(child)
    .some((below) =>
      below.toolCalls.some(({ call, tool }) => tool.effect !== "read" && below.resultOf(call)?.outcome === "unknown"),
    );
}

/** A finished Step never starts again, and no retry repeats a call that succeeded or whose outcome is unknown. */
export function steps({ history }: World): void {
  for (const run of history.runs.values()) {
    const open = new Map<number, Fact<"stepStarted">>();
    const finished = new Set<string>();
    const lastCalls = new Map<string, number>();
    for (const fact of run.facts) {
      if (fact.type === "stepStarted") {
        ensure(!finished.has(fact.path), run, `Step ${fact.path} started again after it had finished`);
        const inList = open.get(fact.parent)?.kind === "steps";
        const clash = [...open.values()].find(
          ({ path, parent }) => path === fact.path || (inList && parent === fact.parent),
        );
        ensure(!clash, run, `Step ${fact.path} started while ${clash?.path} was open`);
        open.set(fact.step, fact);
      } else if (fact.type === "stepFinished") {
        if (fact.outcome !== "failed" || fact.tolerated) finished.add(open.get(fact.step)!.path);
        open.delete(fact.step);
      } else if (fact.type === "callRequested" && fact.parent === 0) {
        const { path } = open.get(fact.step)!;
        const last = lastCalls.get(path);
        lastCalls.set(path, fact.call!.call);
        if (!last) continue;
        const outcome = run.resultOf(last)?.outcome ?? "open";
        ensure(
          ["error", "rejected", "cancelled"].includes(outcome),
          run,
          `Step ${path} was retried with its call ${outcome}`,
        );
        ensure(!isInDoubt(history, run, last), run, `Step ${path} was retried with a write of its child in doubt`);
      }
    }
    for (const { attempt, standing, records } of run.commits) {
      const endsCall = attempt === 0 && records.some(({ body }) => body?.$case === "toolCallFinished");
      ensure(!endsCall || standing?.lifecycle !== "waiting", run, "a call ended, and the Run stayed parked");
    }
    ensure(!run.settlement || open.size === 0, run, "it settled with a Step open");
  }
}
