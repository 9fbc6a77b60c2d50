import assert from "node:assert";
import { CALLS_PER_TURN_MAX, RUN_BYTES_MAX, RUN_TOO_LARGE } from "../../core/limits.js";
import { accountOf, describeCall, type Answer, type Asked, type Journal } from "../../core/program.js";
import type { Draft } from "../../core/run/draft.js";
import { callsOfProgram } from "../../core/run/evolve-programs.js";
import { endingOf } from "../../core/run/owed.js";
import type { OpenCall } from "../../core/run/state.js";
import type { Effect } from "../../gen/runnel/v1/record.js";
import type { RunCopy } from "./run-copy.js";

const diverged = (how: string): Error =>
  new Error(
    `The program was run again after a Wait or a restart, and ${how}, so it was stopped. ` +
      "What a program calls may depend only on its code, its tools' results, Date and Math.random.",
  );

/** Cutting a write short would leave it in doubt. */
const mayBeLeft = ({ stage, effect, interruptible }: OpenCall): boolean =>
  stage !== "running" || (effect === "read" && interruptible);

/**
 * Joins one run of a program to the log. The program is answered only from stored Records, in their order, so its
 * first run and a replay are the same thing: a call that the journal already holds is just not recorded again.
 */
export class ProgramLink {
  /** It has failed, and none of its calls may start. */
  hasFailed = false;
  readonly #journal: Journal;
  readonly #asked: Asked[] = [];
  #answered = 0;
  #waiter: { resolve(answer: Answer): void; reject(error: Error): void } | undefined;
  #onQuiet: (() => void) | undefined;

  constructor(
    private readonly run: RunCopy,
    private readonly call: number,
    private readonly wake: () => void,
  ) {
    const journal = run.journals.of(call);
    assert(journal, `call ${call} is not a program that has started`);
    this.#journal = journal;
  }

  get startMs(): number {
    return this.#journal.startMs;
  }

  /** It can do nothing until one of its calls ends. */
  get isWaiting(): boolean {
    return this.#waiter !== undefined;
  }

  async exchange(asked: Asked[], maxCalls: number): Promise<Answer> {
    const { calls } = this.#journal;
    const total = this.#asked.length + asked.length;
    if (total > Math.max(maxCalls, calls.length))
      throw new Error(`The program was stopped: it asked for more than ${maxCalls} tool calls (sandbox.maxCalls).`);
    if (total === this.#answered) throw new Error("The program was stopped: it waited for a call that it never made.");
    for (const [offset, now] of asked.entries()) {
      const place = this.#asked.length + offset;
      const before = calls[place];
      if (before && (before.name !== now.name || before.argumentsJson !== now.argumentsJson))
        throw diverged(`its call ${place + 1} was ${describeCall(now)} in place of ${describeCall(before)}`);
    }
    this.#asked.push(...asked);
    return new Promise((resolve, reject) => {
      this.#waiter = { resolve, reject };
      this.#deliver();
      if (this.#waiter) this.wake();
    });
  }

  /** Why a program that has returned has failed all the same. */
  divergence(): string | undefined {
    const missed = this.#journal.calls[this.#asked.length];
    return missed && diverged(`it did not ask for ${describeCall(missed)} again`).message;
  }

  /** For a program that has failed. Gives what came of each of its calls, once those that must finish have. */
  async account(signal: AbortSignal): Promise<string> {
    this.hasFailed = true;
    this.#waiter = undefined;
    if (!signal.aborted) {
      await new Promise<void>((resolve) => {
        this.#onQuiet = resolve;
        signal.addEventListener("abort", () => resolve());
        this.wake();
      });
    }
    return accountOf(this.#journal, this.run.state);
  }

  /** Acts on what has been stored. No append may be on its way, or it could hold the start of a call. */
  catchUp(): void {
    this.#deliver();
    if (this.#onQuiet && callsOfProgram(this.run.state, this.call).every(mayBeLeft)) this.#onQuiet();
  }

  /** Adds the calls that it has asked for and the log lacks, as far as there is room. */
  request(draft: Draft, effectOf: (name: string) => Effect): void {
    if (!this.#waiter) return;
    for (const asked of this.#asked.slice(this.#journal.calls.length)) {
      if (endingOf(draft.state) || draft.isFull) return;
      if (this.run.bytes > RUN_BYTES_MAX) {
        draft.fail({ code: "LimitExceeded", message: RUN_TOO_LARGE });
        return draft.addOwed();
      }
      if (callsOfProgram(draft.state, this.call).length >= CALLS_PER_TURN_MAX) return;
      const call = { call: draft.state.callCount + 1, ...asked, providerId: "", effect: effectOf(asked.name) };
      draft.add({ $case: "callRequested", value: { step: 0, parent: this.call, call } });
    }
  }

  /** Whether it will still be waiting once this draft is stored, as none of its calls gets a result there. */
  restsAfter(draft: Draft): boolean {
    const open = callsOfProgram(draft.state, this.call).length;
    const drafted = draft.records.filter(
      ({ body }) => body?.$case === "callRequested" && body.value.parent === this.call,
    );
    return this.isWaiting && open > 0 && open + this.#answered === this.#journal.calls.length + drafted.length;
  }

  #deliver(): void {
    const waiter = this.#waiter;
    if (!waiter) return;
    const answer = this.#journal.answers[this.#answered];
    const fits = answer && answer.index < this.#asked.length;
    const divergence = fits ? undefined : this.divergence();
    if (!fits && !divergence) return;
    this.#waiter = undefined;
    if (!fits) return waiter.reject(new Error(divergence));
    this.#answered++;
    waiter.resolve(answer);
  }
}
