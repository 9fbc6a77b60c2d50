import type { RunState } from "../../core/run/state.js";
import type { ExecutorNote, Lease } from "../../gen/runnel/internal/v1/scheduler.js";

/** An Attempt's leave from the scheduler to make its next model call, where a limit or a `maxCost` calls for one. */
export class Permit {
  /** The model whose place it holds, from the scheduler's yes to the call's end. */
  held: string;
  #answer: "asked" | "granted" | "refused" | undefined;
  #asking = "";

  constructor(
    private readonly lease: Lease,
    granted: string,
    private readonly tell: (note: NonNullable<ExecutorNote["note"]>) => void,
  ) {
    this.held = granted;
  }

  /** Asks if it must. A `maxCost` is checked anew for each call, even one that has its place. */
  check({ admission, spent }: RunState, model: string, limited: boolean): "asked" | "granted" | "refused" {
    if (!admission.budgeted && (!limited || this.held === model)) return "granted";
    if (!this.#answer) {
      this.#answer = "asked";
      this.#asking = model;
      this.tell({ $case: "askPermit", value: { lease: this.lease, model, knownCost: spent.knownCost } });
    }
    return this.#answer;
  }

  answered(granted: boolean): void {
    if (this.#answer !== "asked") return;
    this.#answer = granted ? "granted" : "refused";
    if (granted) this.held = this.#asking;
  }

  /** The stream has broken, and the question or its answer may be lost. */
  forgetQuestion(): void {
    if (this.#answer === "asked") this.#answer = undefined;
  }

  /** The call has ended. */
  giveBack(): void {
    if (this.held) this.tell({ $case: "returnPermit", value: this.lease });
    this.held = "";
    this.#answer = undefined;
  }
}
