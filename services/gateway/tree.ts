import { addSpending, noSpending, type Spending } from "../../core/cost.js";
import { CorruptLog, RunNotFound } from "../../core/errors.js";
import { lifecycleOf, type RunState } from "../../core/run/state.js";
import { priced, reportOf } from "../../core/views/report.js";
import { seqsShown, statusOf } from "../../core/views/status.js";
import type { RunReport, RunStatus } from "../../gen/runnel/v1/view.js";
import { readCommits, readRecordsAt, readState, scopeOf, wholeRecords, type Target } from "../../platform/read-log.js";
import type { LogService, SchedulerService } from "../../platform/rpc/services.js";

const READS_AT_ONCE = 16;

/** A child may not be admitted yet, and one bad log must not hide the others. */
export function unlessUnreadable(error: unknown): undefined {
  if (!(error instanceof CorruptLog || error instanceof RunNotFound)) throw error;
}

/** Leaves out the Runs that cannot be read. */
export async function readEach<Result>(
  runIds: readonly string[],
  read: (runId: string) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (let start = 0; start < runIds.length; start += READS_AT_ONCE) {
    const reads = runIds.slice(start, start + READS_AT_ONCE).map((runId) => read(runId).catch(unlessUnreadable));
    for (const result of await Promise.all(reads)) if (result !== undefined) results.push(result);
  }
  return results;
}

/** The states of the Runs below this one that their parents still wait for. */
export async function openDescendants(log: LogService, { reach }: Target, state: RunState): Promise<RunState[]> {
  const all = [state];
  for (const { waits } of all) {
    const children = waits.flatMap(({ childRunId }) => childRunId || []);
    all.push(...(await readEach(children, (runId) => readState(log, { runId, reach }))));
  }
  return all.slice(1);
}

export async function ownStatus(log: LogService, { reach }: Target, state: RunState): Promise<RunStatus> {
  return statusOf(state, await readRecordsAt(log, { runId: state.runId, reach }, seqsShown(state)));
}

export async function readStatus(log: LogService, scheduler: SchedulerService, target: Target): Promise<RunStatus> {
  const state = await readState(log, target);
  const status = await ownStatus(log, target, state);
  const waits = status.waits.filter(({ kind }) => kind !== "child");
  const descendants = await openDescendants(log, target, state);
  const queued = [state, ...descendants].find((run) => lifecycleOf(run) === "queued");
  if (queued) {
    const { reason } = await scheduler
      .explain({ runId: queued.runId })
      .catch(() => ({ reason: "The scheduler cannot be reached." }));
    status.queuedReason = queued === state ? reason : `Run ${queued.runId}, below it, is queued. ${reason}`;
  }
  for (const below of descendants) {
    if (below.waits.every(({ kind }) => kind === "child")) continue;
    waits.push(...(await ownStatus(log, target, below)).waits.filter(({ kind }) => kind !== "child"));
  }
  return { ...status, waits: [...waits, ...status.waits.filter(({ kind }) => kind === "child")] };
}

export async function readReport(log: LogService, target: Target, childDepth: number): Promise<RunReport> {
  const commits = await readCommits(log, target);
  const report = reportOf(target.runId, scopeOf(commits), await wholeRecords(log, target, commits));
  const waits = report.waits.filter(({ childRunId }) => childRunId);
  const open = new Set(waits.filter(({ outcome }) => !outcome).map(({ childRunId }) => childRunId));
  // A child that has settled is in the totals already. One that has not is read whatever the depth.
  const wanted = waits.flatMap(({ childRunId = "" }) => (childDepth > 0 || open.has(childRunId) ? childRunId : []));
  const children = await readEach(wanted, (runId) =>
    readReport(log, { ...target, runId }, Math.max(0, childDepth - 1)),
  );
  const sum = [report, ...children.filter(({ runId }) => open.has(runId))].reduce<Spending>(
    (spent, { totals }) => (totals ? addSpending(spent, totals) : spent),
    noSpending(),
  );
  return {
    ...report,
    children: childDepth > 0 ? children : [],
    totals: report.totals && { ...report.totals, ...priced(sum) },
  };
}
