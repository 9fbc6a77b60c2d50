import { RunnelError } from "../../../core/errors.js";
import { callId } from "../../../core/ids.js";
import type { Place } from "../../../gen/runnel/internal/v1/relay.js";
import { readState } from "../../../platform/read-log.js";
import type { LogService } from "../../../platform/rpc/services.js";
import type { Outcome } from "./tool-stream.js";

export interface HeldCall {
  place: Place;
  callId: string;
  /** Whether a shutdown can cut it short at no cost but a retry. */
  repeatable: boolean;
  outcome: Outcome | undefined;
  cancel(): void;
  sweeps: number;
}

/**
 * The calls that a gateway has taken. One that is not here is reported as never sent, and is then sent again. So a
 * call is forgotten only when its executor has the outcome, or when the log shows that nobody can ask for it.
 */
export class HeldCalls {
  readonly #calls = new Map<string, HeldCall>();
  #sweeping = false;

  constructor(
    private readonly log: LogService,
    private readonly report: (place: Place, outcome: Outcome) => void,
  ) {}

  get all(): HeldCall[] {
    return [...this.#calls.values()];
  }

  hold(place: Place, id: string, repeatable: boolean): HeldCall {
    const call: HeldCall = {
      place,
      callId: id,
      repeatable,
      outcome: undefined,
      cancel: () => this.end(call, { $case: "unsent", value: "It was cancelled." }),
      sweeps: 0,
    };
    this.#calls.set(place.id, call);
    return call;
  }

  end(call: HeldCall, outcome: Outcome): void {
    if (!call.outcome) this.report(call.place, (call.outcome = outcome));
  }

  resume(place: Place): void {
    const call = this.#calls.get(place.id);
    if (!call) this.report(place, { $case: "unsent", value: "It did not reach the gateway." });
    else if (call.outcome) this.report(place, call.outcome);
  }

  cancel({ id }: Place): void {
    this.#calls.get(id)?.cancel();
  }

  forget({ id }: Place): void {
    if (this.#calls.get(id)?.outcome) this.#calls.delete(id);
  }

  /** Looks up the outcomes that were unclaimed at the last sweep too. A shutdown also gives up on running calls so. */
  async sweep(running: boolean): Promise<void> {
    if (this.#sweeping) return;
    this.#sweeping = true;
    for (const call of this.all) {
      if (!(call.outcome || running) || call.sweeps++ === 0 || (await this.#isAwaited(call))) continue;
      this.end(call, { $case: "lost", value: "Its gateway shut down." });
      this.forget(call.place);
    }
    this.#sweeping = false;
  }

  async #isAwaited({ place: { runId, attempt }, callId: id }: HeldCall): Promise<boolean> {
    try {
      const state = await readState(this.log, { runId, reach: undefined });
      const running = state.calls.some(({ call, stage }) => stage === "running" && callId(runId, call) === id);
      return state.held && state.attempt === attempt && running;
    } catch (error) {
      return !(error instanceof RunnelError) || error.code !== "NOT_FOUND";
    }
  }
}
