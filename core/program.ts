import type { Content, Record, ToolCall, ToolOutcome } from "../gen/runnel/v1/record.js";
import { clip, textContent } from "./content.js";
import type { RunState } from "./run/state.js";

export const RUN_CODE = "run_code";

/** A call that a program asks for. */
export type Asked = Pick<ToolCall, "name" | "argumentsJson">;

/** How one of a program's calls ended. `index` is the call's place among them, from 0. */
export interface Answer {
  index: number;
  timeMs: number;
  outcome: ToolOutcome;
  result: Content;
}

/** All that a program has been told, in order. Told the same again, it does the same again. */
export interface Journal {
  /** When it was first started. */
  readonly startMs: number;
  readonly calls: ToolCall[];
  readonly answers: Answer[];
}

/** The journals of a Run's open programs. It takes whole Records that `evolve` has accepted. */
export class Journals {
  readonly #byProgram = new Map<number, Journal>();
  readonly #open = new Map<number, { journal: Journal; index: number }>();

  add({ timeMs, body }: Record): void {
    if (body?.$case === "toolCallStarted") {
      const { name, call } = body.value;
      if (name === RUN_CODE && !this.of(call)) this.#byProgram.set(call, { startMs: timeMs, calls: [], answers: [] });
    } else if (body?.$case === "callRequested") {
      const { parent, call } = body.value;
      const journal = this.of(parent);
      if (journal && call) this.#open.set(call.call, { journal, index: journal.calls.push(call) - 1 });
    } else if (body?.$case === "toolCallFinished") {
      const { call, outcome, result = textContent("") } = body.value;
      const open = this.#open.get(call);
      open?.journal.answers.push({ index: open.index, timeMs, outcome, result });
      this.#open.delete(call);
      this.#byProgram.delete(call);
    }
  }

  of(program: number): Journal | undefined {
    return this.#byProgram.get(program);
  }
}

export const describeCall = ({ name, argumentsJson }: Asked): string => `${name}(${clip(argumentsJson, 120)})`;

const LISTED_MAX = 100;

/** What a failed program had done, so that the model does not do it again. Reads are the first to be left out. */
export function accountOf({ calls, answers }: Journal, state: RunState): string {
  const outcomes = new Map(answers.map(({ index, outcome }) => [index, outcome]));
  const started = new Set(state.calls.flatMap(({ call, started }) => (started ? call : [])));
  const lines = calls.map((call, index) => {
    const outcome = outcomes.get(index) ?? (started.has(call.call) ? "begun, and now being stopped" : "not run");
    return { isRead: call.effect === "read", text: `${index + 1}. ${describeCall(call)}: ${outcome}` };
  });
  const listed = lines.length > LISTED_MAX ? lines.filter(({ isRead }) => !isRead) : lines;
  const rest = listed.length < lines.length ? [`And ${lines.length - listed.length} that only read.`] : [];
  return [...listed.map(({ text }) => text), ...rest].join("\n");
}
