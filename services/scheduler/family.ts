import assert from "node:assert";
import { decodeCommit } from "../../core/commit.js";
import { CorruptLog, NewerFormat, RunErased, RunNotFound } from "../../core/errors.js";
import { RUN_CODE } from "../../core/program.js";
import { childReportOf, corruptChildReportOf, unwantedChildren } from "../../core/run/children.js";
import { needsOutside, type RunState } from "../../core/run/state.js";
import { Interrupt, type ReportChild } from "../../gen/runnel/internal/v1/log.js";
import type { Failure, Record, Scope, Standing, TerminalState } from "../../gen/runnel/v1/record.js";
import { readRecordsAt, readState, wholeRecord } from "../../platform/read-log.js";
import type { Commands } from "./commands.js";
import type { Row } from "./row.js";
import type { Table } from "./table.js";

/** How many parents are looked over at once after a restart. */
const RECOVERY_WIDTH = 32;

const orphanedBy = (ending: TerminalState): string => `Its parent ended as ${ending}.`;

const mayCancelChildren = ({ body }: Record): boolean =>
  body?.$case === "stopRequested" ||
  body?.$case === "stepTimedOut" ||
  (body?.$case === "toolCallFinished" && body.value.name === RUN_CODE);

const hasChildren = ({ waitKinds }: Standing): boolean => waitKinds.includes("child");
const isStuck = ({ lifecycle, waitKinds }: Standing): boolean =>
  lifecycle === "waiting" && waitKinds.some(needsOutside);

/**
 * The effects between parents and children. Each follows from a parent's open Waits and is safe to repeat, so none
 * is stored: a restart works them out again.
 */
export class Family {
  constructor(
    private readonly commands: Commands,
    private readonly table: Table,
  ) {}

  recover(): void {
    const parents = [...this.table.rows.values()].filter(({ standing }) => hasChildren(standing));
    for (let lane = 0; lane < RECOVERY_WIDTH; lane++) {
      void (async () => {
        for (let row; !this.commands.closed && (row = parents.pop());) await this.#reconcile(row.runId);
      })();
    }
  }

  /** `row` still has the standing from before this Commit. */
  onCommit(row: Row, standing: Standing, data: Uint8Array): void {
    const { runId, lineage } = row;
    if (lineage[0] && isStuck(standing) && !isStuck(row.standing)) {
      void this.commands.give(lineage[0], { $case: "noteWaiting", value: { runId } });
    }
    if (!hasChildren(standing)) return;
    const { scope, records } = decodeCommit(runId, data);
    for (const record of records) {
      const { body } = record;
      if (body?.$case === "waitOpened" && body.value.child) this.#attend(runId, this.#admit(runId, scope, record));
      else if (mayCancelChildren(record)) void this.#reconcile(runId);
    }
  }

  /** The Run has settled, or has been set aside. */
  onGone({ runId, lineage }: Row): void {
    const parentId = lineage.at(-1);
    if (parentId) this.#attend(parentId, this.#report(parentId, runId));
  }

  /** Fails `topId` and stops each Run down to `row`, which waits for that. An unreadable log would pass no stop on. */
  async failAbove({ runId, lineage }: Row, topId: string, failure: Failure): Promise<void> {
    const line = [...lineage, runId];
    let value = Interrupt.create({ failure });
    for (const id of line.slice(line.indexOf(topId))) {
      await this.commands.give(id, { $case: "interrupt", value });
      value = Interrupt.create({ reason: orphanedBy(value.failure ? "failed" : "interrupted") });
    }
  }

  #attend(runId: string, work: Promise<unknown>): void {
    work.catch((error: unknown) => this.commands.failed(runId, error));
  }

  /** A child is always admitted before it is interrupted, so that the stop has a log to go into. */
  async #reconcile(runId: string): Promise<void> {
    const { commands } = this;
    const target = { runId, reach: undefined };
    try {
      const state = await commands.retrying(() => readState(commands.log, target));
      const unwanted = unwantedChildren(state);
      const cancelled = state.admission.workflow ? "Its Step timed out." : "The program that started it ended.";
      const interrupt = Interrupt.create({ reason: state.stop ? orphanedBy(state.stop.terminalState) : cancelled });
      const children = state.waits.filter(({ kind }) => kind === "child");
      await Promise.all(
        children.map(async (wait) => {
          const found = this.table.rows.has(wait.childRunId) ? "live" : await this.#report(runId, wait.childRunId);
          if (found === "missing") {
            const [record] = await commands.retrying(() => readRecordsAt(commands.log, target, [wait.seq]));
            assert(record, `Run ${runId} has no Record ${wait.seq}`);
            await this.#admit(runId, state.scope, record);
          }
          if (found !== "over" && unwanted.includes(wait))
            await commands.give(wait.childRunId, { $case: "interrupt", value: interrupt });
        }),
      );
    } catch (error) {
      commands.failed(runId, error);
    }
  }

  async #admit(runId: string, scope: Scope, record: Record): Promise<void> {
    const { commands } = this;
    const { body } = await commands.retrying(() => wholeRecord(commands.log, { runId, reach: undefined }, record));
    assert(body?.$case === "waitOpened", `Record ${record.seq} of Run ${runId} opens no Wait`);
    const { childRunId, child: admission } = body.value;
    if (!(await commands.give(childRunId, { $case: "admit", value: { scope, admission } })))
      await this.#report(runId, childRunId);
  }

  /** Tells the parent of a child that is over. */
  async #report(parentId: string, runId: string): Promise<"over" | "live" | "missing"> {
    const { commands } = this;
    let value: ReportChild | undefined;
    try {
      value = await commands.retrying(async () =>
        this.#reportOf(await readState(commands.log, { runId, reach: undefined })),
      );
    } catch (error) {
      if (error instanceof CorruptLog || error instanceof RunErased) value = corruptChildReportOf(runId, error.message);
      else if (error instanceof RunNotFound) return "missing";
      else if (!(error instanceof NewerFormat)) throw error;
    }
    if (!value) return "live";
    await commands.give(parentId, { $case: "reportChild", value });
    return "over";
  }

  async #reportOf(child: RunState): Promise<ReportChild | undefined> {
    const { aside, newer } = this.table;
    // The fold needs no blobs, so it accepts a log whose blob an executor has found damaged.
    if (aside.has(child.runId) && !newer.has(child.runId))
      return corruptChildReportOf(child.runId, "Its log is corrupt.");
    if (!child.settlement) return undefined;
    const seqs = child.settlement.terminalState === "completed" ? [child.outputSeq] : [];
    const [output] = await readRecordsAt(this.commands.log, { runId: child.runId, reach: undefined }, seqs);
    return childReportOf(child, output);
  }
}
