import { LimitExceeded, RunNotFound } from "../../core/errors.js";
import type { Admit, CommandRequest, CommandResponse } from "../../gen/runnel/internal/v1/log.js";
import type { LogService, SchedulerService } from "../../platform/rpc/services.js";

/** How old the scheduler's counts may be before an admission has them fetched again, which it does not wait for. */
const STALE_MS = 500;
/** A tenant that keeps trying is refused on one count for this long. */
const REFUSAL_HOLDS_MS = 100;
const ANSWER_MS_MAX = 2000;
/** For this long after the scheduler has failed to answer, no refusal waits for it. */
const DOWN_MS = 5000;
/** Tenants this far below the cap are left out of the answer, which keeps it small however many there are. */
const SHARE_COUNTED = 0.01;

const add = (counts: Map<string, number>, tenant: string, change: number): void => {
  const count = (counts.get(tenant) ?? 0) + change;
  if (count === 0) counts.delete(tenant);
  else counts.set(tenant, count);
};

/**
 * Caps each tenant's queued Runs. The estimate is the scheduler's last count and what this gateway has admitted since.
 * Only a tenant that seems to be at the cap waits for a new count.
 */
export class Backlog {
  refusals = 0;
  #counted = new Map<string, number>();
  #admitted = new Map<string, number>();
  readonly #underWay = new Map<string, number>();
  #countedMs = -Infinity;
  #counting: Promise<void> | undefined;
  #reachable = true;

  constructor(
    private readonly log: LogService,
    private readonly scheduler: Pick<SchedulerService, "backlog">,
    private readonly cap: number,
  ) {}

  /** Gives the log service a command that admits the Run unless it exists. */
  admit({ scope }: Admit, request: CommandRequest): Promise<CommandResponse> {
    if (this.cap === Infinity) return this.log.command(request);
    const tenant = scope?.tenant ?? "";
    if (this.#isFull(tenant)) return this.#admitAtCap(tenant, request);
    if (performance.now() - this.#countedMs > STALE_MS) void this.#count();
    return this.#admit(tenant, request);
  }

  #isFull(tenant: string): boolean {
    const since = (this.#admitted.get(tenant) ?? 0) + (this.#underWay.get(tenant) ?? 0);
    return (this.#counted.get(tenant) ?? 0) + since >= this.cap;
  }

  async #admit(tenant: string, request: CommandRequest): Promise<CommandResponse> {
    add(this.#underWay, tenant, 1);
    try {
      const response = await this.log.command(request);
      if (response.stored) add(this.#admitted, tenant, 1);
      return response;
    } finally {
      add(this.#underWay, tenant, -1);
    }
  }

  async #admitAtCap(tenant: string, request: CommandRequest): Promise<CommandResponse> {
    const holds = (): boolean =>
      (this.#counted.get(tenant) ?? 0) >= this.cap && performance.now() - this.#countedMs < REFUSAL_HOLDS_MS;
    const isDown = (): boolean => !this.#reachable && performance.now() - this.#countedMs < DOWN_MS;
    // A count that had already begun may miss Runs that have left the queue since.
    if (!isDown()) await this.#counting;
    if (isDown()) void this.#count();
    else if (this.#isFull(tenant) && !holds()) await this.#count();
    if (!this.#isFull(tenant)) return this.#admit(tenant, request);
    try {
      await this.log.state({ runId: request.runId, reach: request.reach });
    } catch (error) {
      if (!(error instanceof RunNotFound)) throw error;
      this.refusals++;
      throw new LimitExceeded(
        `This tenant has ${this.cap} queued Runs, which is the limit (RUNNEL_MAX_QUEUED_RUNS). Try again once some have started.`,
        { limit: "queuedRuns" },
      );
    }
    // A repeat adds no Run.
    return this.log.command(request);
  }

  #count(): Promise<void> {
    return (this.#counting ??= this.#fetchCounts().finally(() => {
      this.#counting = undefined;
      this.#countedMs = performance.now();
    }));
  }

  async #fetchCounts(): Promise<void> {
    const included = new Map(this.#admitted);
    try {
      const { tenants } = await this.scheduler.backlog(
        { atLeast: Math.floor(this.cap * SHARE_COUNTED) },
        { signal: AbortSignal.timeout(ANSWER_MS_MAX) },
      );
      this.#counted = new Map(tenants.map(({ tenant, queued }) => [tenant, queued]));
      for (const [tenant, count] of included) add(this.#admitted, tenant, -count);
      this.#reachable = true;
    } catch {
      // An old count must not refuse anyone. Until the scheduler is back, this gateway counts only its own admissions.
      if (this.#reachable) [this.#counted, this.#admitted] = [new Map<string, number>(), new Map<string, number>()];
      this.#reachable = false;
    }
  }
}
