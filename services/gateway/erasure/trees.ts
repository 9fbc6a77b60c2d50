import { AccessDenied, CorruptLog, RunNotFound } from "../../../core/errors.js";
import { Interrupt } from "../../../gen/runnel/internal/v1/log.js";
import { RunFilter } from "../../../gen/runnel/v1/runnel.js";
import type { RunSummary } from "../../../gen/runnel/v1/view.js";
import { backoffMs, pause } from "../../../platform/retry.js";
import type { LogService, ProjectionsService } from "../../../platform/rpc/services.js";
import type { RunAddress } from "../../../platform/storage/storage.js";

const RUNS_AT_ONCE = 16;
const PAGE_SIZE = 1000;

/** One failure does not keep the others from their turn. The first is thrown at the end. */
export async function forEach<Item>(items: readonly Item[], work: (item: Item) => Promise<unknown>): Promise<void> {
  const waiting = items.values();
  const failures: unknown[] = [];
  const lane = async (): Promise<void> => {
    for (const item of waiting) await work(item).catch((error: unknown) => (failures[0] ??= error));
  };
  await Promise.all(Array.from({ length: RUNS_AT_ONCE }, lane));
  if (failures.length > 0) throw failures[0];
}

/** Stops and erases Runs with all below them. A parent goes last, so that after a crash it still names its children. */
export class Trees {
  constructor(
    private readonly log: LogService,
    private readonly projections: ProjectionsService,
    private readonly closing: AbortSignal,
  ) {}

  /** Tells whether the Run can be erased now. Each try also ends a grace period that has run out. */
  async stop({ tenant, runId }: RunAddress): Promise<boolean> {
    this.closing.throwIfAborted();
    const command = { $case: "interrupt", value: Interrupt.create({ reason: "It is being erased." }) } as const;
    try {
      const { standing } = await this.log.command({ runId, reach: { tenant, threadId: "" }, command });
      return standing?.lifecycle === "settled";
    } catch (error) {
      if (error instanceof RunNotFound || error instanceof CorruptLog) return true;
      throw error;
    }
  }

  /** `seen` gains each Run of the tree, and whether it was this call that erased it. */
  async erase(run: RunAddress, seen: Map<string, boolean>): Promise<void> {
    if (seen.has(run.runId)) return;
    seen.set(run.runId, false);
    // A Run that is stopping starts no more children.
    let stopped = await this.stop(run);
    const { children } = await this.#inspect(run);
    await forEach(children, (child) => this.erase(child, seen).catch(unlessAnothers));
    for (let tries = 0; ; tries++) {
      const outcome = stopped ? await this.log.erase(run) : undefined;
      if (outcome && !outcome.live) return void seen.set(run.runId, outcome.erased);
      await pause(backoffMs(tries), this.closing);
      stopped = await this.stop(run);
    }
  }

  async isLive(run: RunAddress, seen = new Set<string>()): Promise<boolean> {
    if (seen.has(run.runId)) return false;
    seen.add(run.runId);
    const { live, children } = await this.#inspect(run);
    if (live) return true;
    for (const child of children) if (await this.isLive(child, seen).catch(unlessAnothers)) return true;
    return false;
  }

  /** From the read models, which do not show erased Runs. `tenant` is empty for all. */
  async *pages(tenant: string, filter: Partial<RunFilter>): AsyncGenerator<RunSummary[]> {
    for (let pageToken: string | undefined = ""; pageToken !== undefined;) {
      this.closing.throwIfAborted();
      const page = await this.projections.list({
        tenant,
        filter: RunFilter.create(filter),
        pageSize: PAGE_SIZE,
        pageToken,
      });
      pageToken = page.nextPageToken;
      yield page.runs;
    }
  }

  async find(tenant: string, filter: Partial<RunFilter>): Promise<string[]> {
    const runIds: string[] = [];
    for await (const runs of this.pages(tenant, filter)) for (const { runId } of runs) runIds.push(runId);
    return runIds;
  }

  async #inspect({ tenant, runId }: RunAddress): Promise<{ live: boolean; children: RunAddress[] }> {
    this.closing.throwIfAborted();
    const { live, corrupt, childRunIds } = await this.log.inspect({ tenant, runId });
    // The Commit that named a child may be the damaged one.
    const others = corrupt ? await this.find(tenant, { parentRunId: runId }) : [];
    return { live, children: [...childRunIds, ...others].map((id) => ({ tenant, runId: id })) };
  }
}

/** Only a corrupt log names another tenant's Run as its child. */
function unlessAnothers(error: unknown): undefined {
  if (!(error instanceof AccessDenied)) throw error;
}
