import { decodeCommit } from "../../core/commit.js";
import { CorruptLog, NewerFormat, RunErased, RunNotFound } from "../../core/errors.js";
import { Draft } from "../../core/run/draft.js";
import { isInFlight } from "../../core/run/evolve-programs.js";
import type { RunState } from "../../core/run/state.js";
import { decideWork, type Work } from "../../core/run/work.js";
import type { Spec } from "../../core/spec/types.js";
import type { ServedTool } from "../../gen/runnel/internal/v1/relay.js";
import type { ExecutorNote, Lease, ReleaseReason } from "../../gen/runnel/internal/v1/scheduler.js";
import { newCommitId } from "../../platform/commit-id.js";
import { mayPass, retrying } from "../../platform/retry.js";
import { Wakeup } from "../../platform/wakeup.js";
import { Flights } from "./flights.js";
import { loadHistory, noHistory, type History } from "./history.js";
import { Permit } from "./permit.js";
import { Planner } from "./planner.js";
import { RunCopy } from "./run-copy.js";
import type { Runtime } from "./runtime.js";
import { Places } from "./served/places.js";
import { servedToolsFor } from "./served/served-tools.js";
import type { WarmRuns } from "./warm-runs.js";

/** What an Attempt needs of the executor that it runs in. */
export interface Host {
  readonly name: string;
  readonly runtime: Runtime;
  /** By the executor's own clock. The Attempt is woken when this turns true. */
  readonly isLeased: boolean;
  readonly warm: WarmRuns;
  specOf(state: RunState): Promise<Spec>;
  tell(note: NonNullable<ExecutorNote["note"]>, bytes?: number): void;
}

/** How long a shutdown goes on trying to store a result. After that the next Attempt finds its outcome unknown. */
const LAST_TRIES_MS = 10_000;

/** One executor's period of work on a Run: record, then act, until nothing is owed. */
export class Attempt {
  readonly wakeup = new Wakeup();
  readonly flights: Flights;
  readonly permit: Permit;
  /** Unset unless the Run has served tools. */
  readonly places: Places | undefined;
  #run: RunCopy;
  #history: History | undefined;
  #behind = false;
  #revoked = false;
  #handingBack = false;
  #drained = false;
  #handBackTimer: NodeJS.Timeout | undefined;
  /** What goes before any result: the Attempt's start, until that is stored. */
  #opening: Work[] = [];

  constructor(
    private readonly host: Host,
    readonly lease: Lease,
    permit: string,
    private readonly served: ServedTool[],
  ) {
    this.#run = new RunCopy(host.runtime.log, lease.runId);
    this.permit = new Permit(lease, permit, (note) => host.tell(note));
    this.flights = new Flights(host.runtime, this.permit, this.wakeup.ring);
    if (served.length > 0)
      this.places = new Places(
        lease,
        (note, bytes) => host.tell({ $case: "served", value: { note } }, bytes),
        this.wakeup.ring,
      );
  }

  /** Resolves when it is over, with what to tell the scheduler if the log does not say so. */
  async run(firstCommit: Uint8Array): Promise<ReleaseReason | undefined> {
    const { runId } = this.lease;
    try {
      const warm = this.host.warm.take(runId);
      if (warm) ({ run: this.#run, history: this.#history } = warm);
      const planner = await this.#retrying(() => this.#load(firstCommit));
      const release = planner ? await this.#work(planner) : "declined";
      this.host.warm.keep({ run: this.#run, history: this.#history });
      return release;
    } catch (error) {
      if (this.#revoked || error instanceof RunErased || (this.#handingBack && mayPass(error))) return undefined;
      this.host.runtime.logger.error({ runId, err: error }, "an Attempt cannot go on");
      return error instanceof CorruptLog ? "corrupt" : error instanceof NewerFormat ? "declined" : "fault";
    } finally {
      clearTimeout(this.#handBackTimer);
      this.flights.abandon(true);
    }
  }

  /** A command has appended to the Run. */
  changed(): void {
    this.#behind = true;
    this.wakeup.ring();
  }

  revoke(): void {
    this.#revoked = true;
    this.flights.abandon(true);
    this.wakeup.ring();
  }

  /** Starts nothing more. Interruptible calls get `drainMs` to finish, and the others their Run's grace period. */
  handBack(drainMs: number): void {
    this.#handingBack = true;
    this.wakeup.ring();
    this.#handBackTimer = setTimeout(() => this.#endDrain(), drainMs);
  }

  #endDrain(): void {
    this.#drained = true;
    this.flights.abandon(false);
    this.wakeup.ring();
    if (this.flights.isIdleAfter(this.flights.nextResults().length)) return;
    clearTimeout(this.#handBackTimer);
    this.#handBackTimer = setTimeout(() => {
      this.flights.abandon(true);
      this.wakeup.ring();
    }, this.#run.state.admission.limits.finishGraceSeconds * 1000);
  }

  async #load(firstCommit: Uint8Array): Promise<Planner | undefined> {
    const { host, lease } = this;
    const run = this.#run;
    await run.catchUp(firstCommit.length > 0 && !run.isRead ? [decodeCommit(lease.runId, firstCommit)] : undefined);
    const spec = await host.specOf(run.state);
    this.#opening = [{ kind: "startAttempt", attempt: lease.attempt, executor: host.name }];
    const served = this.places && { places: this.places, tools: servedToolsFor(this.served, this.places) };
    let history: History | undefined;
    try {
      history = this.#history ??=
        run.state.admission.ancestors.length > 0
          ? await loadHistory(host.runtime.log, run.state, spec)
          : noHistory(run.state, spec);
    } catch (error) {
      if (!(error instanceof CorruptLog || error instanceof RunNotFound)) throw error;
      this.#opening.push({ kind: "fail", failure: { code: "HistoryUnreadable", message: error.message } });
      history = noHistory(run.state, spec);
    }
    return (
      history &&
      new Planner({
        runtime: host.runtime,
        run,
        spec,
        history,
        permit: this.permit,
        served,
        programs: this.flights.programs,
        onReady: this.wakeup.ring,
      })
    );
  }

  /** Whether the log, as far as it is known, lets this Attempt append. */
  get #isCurrent(): boolean {
    const { attempt, held, settlement } = this.#run.state;
    if (this.#revoked || settlement) return false;
    return this.#opening.length > 0
      ? !held && attempt === this.lease.attempt - 1
      : held && attempt === this.lease.attempt;
  }

  async #work(planner: Planner): Promise<ReleaseReason | undefined> {
    const { runId, attempt } = this.lease;
    for (;;) {
      while (this.#behind) await this.#catchUp();
      if (this.#opening.length > 0 && (this.#handingBack || !this.#isCurrent)) return "declined";
      if (!this.#isCurrent) return undefined;
      this.flights.interrupt(this.#run.state);
      for (const link of this.flights.programs.values()) link.catchUp();

      const results = this.flights.nextResults();
      const { records, state } = this.#draft(planner, results);
      const answered = this.places?.answered();
      if (answered) {
        await answered;
        continue;
      }
      if (records.length === 0) {
        await this.wakeup.wait();
        continue;
      }
      const proposal = { runId, commitId: newCommitId(), attempt, records };
      const { stored, behind } = await this.#retrying(() => this.host.runtime.log.append(proposal));
      this.#behind ||= behind;
      if (!stored) continue;
      this.#opening = [];
      this.flights.stored(results.length);
      this.#run.advance(state, records);
      if (!this.#isCurrent) return undefined;
      if (!records.some(({ body }) => body?.$case === "modelCallStarted" || body?.$case === "toolCallStarted"))
        continue;
      if ((!this.#behind && this.host.isLeased) || (await this.#regainLease()))
        this.flights.launch(this.#run, records, planner);
      // A call whose start was being stored when the drain ended has not been given its limit.
      if (this.#drained) this.#endDrain();
    }
  }

  /** A result is always stored if it can be. Something new is started only under a Lease that still holds. */
  #draft(planner: Planner, results: Work[]): Draft {
    const draft = new Draft(this.#run.state, Date.now());
    if (this.#opening.length > 0 && !this.host.isLeased) return draft;
    for (const work of [...this.#opening, ...results]) decideWork(draft, work);
    const planned = !this.#handingBack && this.host.isLeased && planner.plan(draft);
    const { held, modelCall, calls } = draft.state;
    if (!held || !this.flights.mayEndAfter(results.length, draft, this.#handingBack)) return draft;
    if (this.#handingBack) decideWork(draft, { kind: "endAttempt", reason: "handed_back" });
    else if (planned && !modelCall && !calls.some((call) => isInFlight(draft.state, call)))
      decideWork(draft, { kind: "endAttempt", reason: this.places?.isRefused ? "throttled" : "parked" });
    return draft;
  }

  /**
   * The Run may have been given to another executor since the Commit was stored. Tells whether it is still ours. A
   * shutdown waits for this too, as when the scheduler restarts with it: the call's outcome would else be unknown.
   */
  async #regainLease(): Promise<boolean> {
    do {
      while (!this.host.isLeased && !this.#revoked && !this.#drained) await this.wakeup.wait();
      await this.#catchUp();
    } while (this.#isCurrent && (this.#behind || (!this.host.isLeased && !this.#drained)));
    return this.#isCurrent && this.host.isLeased;
  }

  async #catchUp(): Promise<void> {
    this.#behind = false;
    await this.#retrying(() => this.#run.catchUp());
  }

  /** The write is retried, never the work. */
  #retrying<Result>(call: () => Promise<Result>): Promise<Result> {
    let lastTryMs = Infinity;
    return retrying(call, (error, failures) => {
      if (failures === 0)
        this.host.runtime.logger.warn({ runId: this.lease.runId, err: error }, "the log cannot be reached; trying on");
      if (this.#handingBack) lastTryMs = Math.min(lastTryMs, performance.now() + LAST_TRIES_MS);
      return !this.#revoked && performance.now() < lastTryMs;
    });
  }
}
