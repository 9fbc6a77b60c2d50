import type { Record } from "../../gen/runnel/v1/record.js";
import type { Latency } from "../../gen/runnel/v1/view.js";
import { lifecycleOf, type RunState } from "../run/state.js";

/** Splits a Run's wall time into parts that add up to it, from each Record and the state before it. */
export class LatencyFold {
  readonly #parts = { wallMs: 0, queuedMs: 0, waitingMs: 0 };
  readonly #spans: { part: "modelMs" | "toolsMs"; from: number; to: number }[] = [];
  #attemptStartMs = 0;

  add(before: RunState, { timeMs, body }: Record): void {
    const elapsedMs = timeMs - before.timeMs;
    this.#parts.wallMs += elapsedMs;
    if (!before.held) {
      const backoffMs = Math.max(0, Math.min(timeMs, before.retryTimeMs) - before.timeMs);
      const waitingMs = lifecycleOf(before) === "waiting" ? elapsedMs : backoffMs;
      this.#parts.waitingMs += waitingMs;
      this.#parts.queuedMs += elapsedMs - waitingMs;
    }
    if (body?.$case === "attemptStarted") this.#attemptStartMs = timeMs;
    else if (before.held && (body?.$case === "modelCallFinished" || body?.$case === "toolCallFinished")) {
      const from = Math.max(timeMs - body.value.durationMs, this.#attemptStartMs);
      this.#spans.push({ part: body.$case === "modelCallFinished" ? "modelMs" : "toolsMs", from, to: timeMs });
    }
  }

  /** Calls are timed by their executor. The rest of an Attempt, its Commits above all, is the runtime's. */
  result(): Latency {
    const calls = { modelMs: 0, toolsMs: 0 };
    let coveredTo = 0;
    for (const { part, from, to } of this.#spans.toSorted((a, b) => a.from - b.from)) {
      calls[part] += Math.max(0, to - Math.max(from, coveredTo));
      coveredTo = Math.max(coveredTo, to);
    }
    const { wallMs, queuedMs, waitingMs } = this.#parts;
    return { ...this.#parts, ...calls, runtimeMs: wallMs - queuedMs - waitingMs - calls.modelMs - calls.toolsMs };
  }
}
