import { CorruptLog, NewerFormat, RunErased, Unavailable } from "../../core/errors.js";
import type { Command } from "../../core/run/decide.js";
import type { Logger } from "../../platform/logger.js";
import { retrying } from "../../platform/retry.js";
import type { LogService } from "../../platform/rpc/services.js";

export const isUnreadable = (error: unknown): boolean => error instanceof CorruptLog || error instanceof NewerFormat;

/** The scheduler's way to the log. All that it asks is safe to repeat, and is repeated until the scheduler closes. */
export class Commands {
  closed = false;

  constructor(
    readonly log: LogService,
    private readonly logger: Logger,
    private readonly onUnreadable: (runId: string, error: unknown) => void,
    private readonly mayAct: () => boolean,
  ) {}

  retrying<Result>(call: () => Promise<Result>): Promise<Result> {
    return retrying(call, () => !this.closed);
  }

  /** Never fails. Tells whether the command was decided. */
  async give(runId: string, command: Command): Promise<boolean> {
    try {
      await this.retrying(() => {
        // One that has been replaced sees its executors leave, and would end Attempts that are alive and well.
        if (!this.mayAct()) throw new Unavailable("This scheduler may have been replaced.");
        return this.log.command({ runId, reach: undefined, command });
      });
      return true;
    } catch (error) {
      this.failed(runId, error);
      return false;
    }
  }

  failed(runId: string, error: unknown): void {
    if (isUnreadable(error)) this.onUnreadable(runId, error);
    else if (!this.closed && !(error instanceof RunErased))
      this.logger.error({ runId, err: error }, "the scheduler could not act on a Run");
  }
}
