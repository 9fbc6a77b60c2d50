import { RUN_CODE } from "../../../core/program.js";
import type { World } from "../world.js";
import { ensure, hasRepeats } from "./check.js";

/** Guarantee 2: a call is recorded before it starts, and its result before anything depends on it. */
export function recordedFirst({ history }: World): void {
  for (const run of history.runs.values()) {
    const starts = history.startsIn(run);
    for (const { what, start } of starts) ensure(start, run, `${what} began before its start was stored`);
    ensure(!hasRepeats(starts.map(({ start }) => start)), run, "two calls began on the strength of one Record");

    const asked = run.all("modelCallFinished").flatMap(({ toolCalls }) => toolCalls);
    for (const { call, tool, headSeq } of run.toolCalls) {
      const parent = run.all("callRequested").find((requested) => requested.call?.call === call)?.parent;
      const peers = parent
        ? run.all("callRequested").flatMap((peer) => (peer.parent === parent ? peer.call! : []))
        : asked;
      for (const earlier of peers.filter((other) => other.call < call)) {
        const overlaps = earlier.effect === "read" && tool.effect === "read";
        const resultSeq = run.resultOf(earlier.call)?.seq ?? Infinity;
        ensure(overlaps || resultSeq <= headSeq, run, `call ${call} began before call ${earlier.call} had its result`);
      }
    }

    for (const { request, headSeq } of run.modelCalls) {
      const stored = [run, ...history.ancestorsOf(run)].flatMap((source) =>
        source.all("toolCallFinished").filter(({ seq }) => source !== run || seq <= headSeq),
      );
      for (const { role, content } of request.messages) {
        const [, head] = /^\[This result has .* handle .*\]\n(.+)/.exec(content) ?? [];
        const shows = (text: string) => (head ? text.startsWith(head) : content.startsWith(text));
        const isStored = role !== "tool" || stored.some(({ result }) => shows(result!.json || result!.text));
        ensure(isStored, run, "the model was shown a result that was not stored");
      }
    }

    for (const { call, name, outcome, result, proposer } of run.all("toolCallFinished")) {
      if (name === RUN_CODE) continue;
      if (outcome !== "ok" || proposer === 0 || !run.all("toolCallStarted").some((start) => start.call === call))
        continue;
      const returned = run.toolCalls.some((ran) => ran.call === call && ran.returned === result?.text);
      ensure(returned, run, `call ${call} has a result that its tool never gave`);
    }
  }
}
