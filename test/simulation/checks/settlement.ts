import type { World } from "../world.js";
import { ensure } from "./check.js";
import { isLeftAlone } from "./corrupt-logs.js";

const STARTS = [
  "modelCallStarted",
  "toolCallStarted",
  "waitOpened",
  "messagesDelivered",
  "stepStarted",
  "callRequested",
  "stepRetried",
];

/** Guarantee 5: every Run settles exactly once, with a result for every call. Nothing starts after a stop. */
export function settlement({ history }: World): void {
  for (const run of history.runs.values()) {
    const { facts, stop, settlement } = run;
    ensure(
      facts.every(({ seq }, index) => seq === index + 1),
      run,
      "its seqs have a gap or a repeat",
    );
    ensure(
      !stop || facts.slice(stop.seq).every(({ type }) => !STARTS.includes(type)),
      run,
      "something started after its stop",
    );
    if (!settlement && isLeftAlone(history, run)) continue;
    ensure(settlement && settlement === facts.at(-1), run, "its first settlement is not its last Record");
    ensure(!stop || stop.terminalState === settlement.terminalState, run, "it did not end as its stop said");

    const pair = (what: string, begun: number[], ended: number[]): void =>
      ensure(
        String(begun.sort((a, b) => a - b)) === String(ended.sort((a, b) => a - b)),
        run,
        `${what} [${begun}] began, and [${ended}] ended`,
      );
    const replies = run.all("modelCallFinished");
    pair(
      "the model calls of Turns",
      run.all("modelCallStarted").map(({ turn }) => turn),
      replies.map(({ turn }) => turn),
    );
    pair(
      "calls",
      [...replies.flatMap(({ toolCalls }) => toolCalls), ...run.all("callRequested").map(({ call }) => call!)].map(
        ({ call }) => call,
      ),
      run.all("toolCallFinished").map(({ call }) => call),
    );
    pair(
      "Waits",
      run.all("waitOpened").map(({ seq }) => seq),
      run.all("waitClosed").map(({ wait }) => wait),
    );
  }

  for (const { request, response, endMs } of history.callsTo("interrupt")) {
    const run = history.run(request.runId);
    const stoppedMs = (run.stop ?? run.settlement)?.storedMs ?? Infinity;
    ensure(!response || stoppedMs <= endMs!, run, "an interrupt was acknowledged and not stored");
  }
}
