import type { RunHistory } from "../history.js";
import { CALL_COST } from "../scenario/model.js";
import type { World } from "../world.js";
import { ensure } from "./check.js";

/** The most of these intervals that hold any one moment. */
const peakOf = (intervals: [number, number][]): number =>
  Math.max(0, ...intervals.map(([atMs]) => intervals.filter(([from, to]) => from <= atMs && atMs < to).length));

const repliesIn = (tree: RunHistory[]) => tree.flatMap((run) => run.all("modelCallFinished"));
const costOf = (tree: RunHistory[]): number => repliesIn(tree).reduce((sum, { cost }) => sum + Number(cost ?? 0), 0);

/** A parent's totals are the sum over its tree. */
export function totals({ history }: World): void {
  for (const run of history.runs.values()) {
    const tree = history.treeOf(run);
    if (!run.lastTotals || tree.some(({ plant }) => plant)) continue;
    const { modelCalls, usage, knownCost, callsWithoutCost } = run.lastTotals;
    const replies = repliesIn(tree);
    const shown = String([modelCalls, usage?.input, knownCost, callsWithoutCost]);
    const due = String([
      replies.length,
      replies.reduce((sum, reply) => sum + (reply.usage?.input ?? 0), 0),
      costOf(tree),
      replies.filter(({ cost }) => cost === undefined).length,
    ]);
    ensure(shown === due, run, `its totals are [${shown}], and its tree's are [${due}]`);
  }
}

/** A `maxCost` is overshot by less than one call for each Run that was going on under it at one time. */
export function maxCost({ history }: World): void {
  for (const run of history.runs.values()) {
    const limit = history.specs.get(run.admission.specName).limits.maxCost;
    // The scheduler forgets the limit of a Run that it has set aside.
    if (limit === undefined || run.plant) continue;
    const tree = history.treeOf(run);
    const spenders = tree.filter((below) => costOf([below]) > 0);
    const peak = peakOf(
      spenders.map(({ admission, settlement }) => [admission.storedMs, settlement?.storedMs ?? Infinity]),
    );
    ensure(
      costOf(tree) < limit + peak * CALL_COST,
      run,
      `it cost ${costOf(tree)} of ${limit}, with ${peak} Runs at once`,
    );
  }
}

/** While no Lease is in doubt, a model has no more calls at once than its limit. */
export function modelLimits({ history, settings: { modelConcurrency, weather } }: World): void {
  const runs = [...history.runs.values()];
  if (!modelConcurrency || history.faults.length > 0 || weather.slow > 0 || runs.some(({ plant }) => plant)) return;
  // A call that was given up may go on, deaf to its signal.
  const answered = runs.flatMap((run) =>
    run.modelCalls.filter(
      ({ headSeq }) => run.all("modelCallFinished").find(({ seq }) => seq > headSeq)?.outcome === "ok",
    ),
  );
  const peak = peakOf(answered.map(({ startMs, endMs }) => [startMs, endMs]));
  ensure(
    peak <= modelConcurrency,
    undefined,
    `the model had ${peak} calls at once, and its limit is ${modelConcurrency}`,
  );
}
