import type { RunState } from "../../core/run/state.js";
import { copyOfScope } from "../../core/scope.js";
import type { Scope } from "../../gen/runnel/v1/record.js";

/** A call in flight. Most are never cancelled and never look at their signal, so it is made on demand. */
export class Flight {
  readonly #startMs = performance.now();
  #controller: AbortController | undefined;
  #onAbort: (() => void) | undefined;
  aborted = false;

  constructor(readonly interruptible: boolean) {}

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.aborted) this.#controller.abort();
    return this.#controller.signal;
  }

  get elapsedMs(): number {
    return Math.round(performance.now() - this.#startMs);
  }

  onAbort(listener: () => void): void {
    this.#onAbort = listener;
  }

  abort(): void {
    if (this.aborted) return;
    this.aborted = true;
    this.#onAbort?.();
    this.#controller?.abort();
  }
}

/**
 * What users' code is told of its call. `signal` is its own property, so that it survives a spread, with one getter
 * for all: a getter in an object literal would be a new one each time, and keeps its whole Attempt from being
 * collected young.
 */
export class CallContext {
  static readonly #SIGNAL = {
    enumerable: true,
    get(this: CallContext) {
      return this.#flight.signal;
    },
  };
  declare readonly signal: AbortSignal;
  readonly runId: string;
  readonly scope: Scope;
  readonly #flight: Flight;

  constructor({ runId, scope }: RunState, flight: Flight) {
    this.runId = runId;
    this.scope = copyOfScope(scope);
    this.#flight = flight;
    Object.defineProperty(this, "signal", CallContext.#SIGNAL);
  }
}
