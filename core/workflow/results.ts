import type { Content, Record, StepFinished } from "../../gen/runnel/v1/record.js";
import type { Json } from "../json.js";

/** A Step that is over for good. `value` is its output, once somebody has worked that out. */
export type Finished = Pick<StepFinished, "outcome" | "failure" | "output"> & { value?: Json };

/** The fold of a workflow's content, by each Step's path. It takes whole Records that `evolve` has accepted. */
export class StepResults {
  #input: Finished | undefined;
  /** Of open Steps by their number, and of open calls by theirs, negated. */
  readonly #paths = new Map<number, string>();
  readonly #results = new Map<string, Content>();
  readonly #finished = new Map<string, Finished>();

  /** With `below`, it holds a draft's Records on top of stored ones, and is dropped with the draft. */
  constructor(private readonly below?: StepResults) {}

  add({ body }: Record): void {
    switch (body?.$case) {
      case "runAdmitted":
        this.#input = { outcome: "completed", failure: undefined, output: body.value.input };
        break;
      case "stepStarted":
        this.#paths.set(body.value.step, body.value.path);
        break;
      case "callRequested":
        this.#paths.set(-(body.value.call?.call ?? 0), this.#pathOf(body.value.step) ?? "");
        break;
      case "toolCallFinished": {
        const path = this.#pathOf(-body.value.call);
        if (path !== undefined && body.value.result) this.#results.set(path, body.value.result);
        this.#paths.delete(-body.value.call);
        break;
      }
      case "stepFinished": {
        const { step, outcome, failure, tolerated, output } = body.value;
        const path = this.#pathOf(step) ?? "";
        // Any other failure is tried again if a Step around it is.
        if (outcome !== "failed" || tolerated)
          this.#finished.set(path, { outcome, failure, output: output ?? this.resultAt(path) });
        this.#paths.delete(step);
        this.#results.delete(path);
        break;
      }
      default:
    }
  }

  get input(): Finished | undefined {
    return this.#input ?? this.below?.input;
  }

  /** Of the latest call of an open Step. */
  resultAt(path: string): Content | undefined {
    return this.#results.get(path) ?? this.below?.resultAt(path);
  }

  finishedAt(path: string): Finished | undefined {
    return this.#finished.get(path) ?? this.below?.finishedAt(path);
  }

  #pathOf(number: number): string | undefined {
    return this.#paths.get(number) ?? (this.below && this.below.#pathOf(number));
  }
}
