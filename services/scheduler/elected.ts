import { Unavailable } from "../../core/errors.js";
import { SchedulerServiceDefinition } from "../../gen/runnel/internal/v1/scheduler.js";
import { retrying } from "../../platform/retry.js";
import { Role } from "../../platform/role.js";
import type { SchedulerService } from "../../platform/rpc/services.js";
import type { SharedStorage } from "../../platform/storage/shared-storage.js";
import { Scheduler, type SchedulerOptions } from "./service.js";

export interface ElectedOptions extends Omit<SchedulerOptions, "alone" | "mayAct"> {
  storage: SharedStorage;
  /** `active` has changed. */
  onChange(): void;
}

/** One of several schedulers. Each keeps its table current, so that a takeover has nothing to load. */
export class ElectedScheduler {
  /** Unset while it stands by. */
  active: Scheduler | undefined;
  /** Refuses every call while it stands by. */
  readonly service: SchedulerService;
  /** Rejects if it cannot go on, and never resolves. */
  readonly failed: Promise<never>;
  readonly #role: Role;
  #fail: (error: unknown) => void = () => undefined;
  #scheduler: Scheduler | undefined;
  #isFit = false;
  #activating = Promise.resolve();
  #closed = false;

  constructor(private readonly options: ElectedOptions) {
    const { storage, logger } = options;
    this.failed = new Promise((_, reject) => (this.#fail = reject));
    this.#role = new Role({
      storage,
      logger,
      name: "scheduler",
      isFit: () => this.#isFit,
      onGained: () => void (this.#activating = this.#activate().catch(this.#fail)),
      onLost: () => void this.#standByAgain().catch(this.#fail),
    });
    const methods = Object.keys(SchedulerServiceDefinition.methods).map((name) => [
      name,
      (...args: unknown[]) => {
        if (!this.active) throw new Unavailable("This scheduler is standing by.");
        return (this.active[name as keyof SchedulerService] as (...args: unknown[]) => unknown)(...args);
      },
    ]);
    this.service = Object.fromEntries(methods) as SchedulerService;
  }

  /** Resolves once it is active, or is ready to be. */
  async start(): Promise<void> {
    await this.#follow();
    await this.#role.stand();
    await this.#activating;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([this.#retire()?.close(), this.#role.close()]);
  }

  async #follow(): Promise<void> {
    const scheduler = new Scheduler({ ...this.options, alone: false, mayAct: () => this.#role.isSure });
    this.#scheduler = scheduler;
    await scheduler.follow();
    scheduler.ended.catch(this.#fail);
    this.#isFit = this.#scheduler === scheduler;
  }

  async #activate(): Promise<void> {
    const scheduler = this.#scheduler;
    // An executor's claim to a Run that the table has not seen would be refused.
    await scheduler?.catchUp();
    if (!scheduler || this.#scheduler !== scheduler) return;
    scheduler.activate();
    this.active = scheduler;
    this.options.onChange();
  }

  /** What it knew of Leases is now wrong, so it begins anew. */
  async #standByAgain(): Promise<void> {
    await this.#retire()?.close();
    await retrying(
      async () => void (this.#closed || (await this.#follow())),
      () => !this.#closed,
    );
  }

  #retire(): Scheduler | undefined {
    const scheduler = this.#scheduler;
    this.#scheduler = this.active = undefined;
    this.#isFit = false;
    this.options.onChange();
    return scheduler;
  }
}
