import type { Invocation, RunHistory } from "../history.js";
import type { World } from "../world.js";

export function invocationIn({ loop }: World, run: RunHistory): Invocation {
  return { process: loop.current, startMs: loop.nowMs, headSeq: run.facts.length, endMs: Infinity };
}

/** Only some calls look at their signal, since the executor makes it on demand. */
export function watchSignal({ loop }: World, invocation: Invocation, signal: AbortSignal): AbortSignal {
  invocation.abortMs = signal.aborted ? loop.nowMs : Infinity;
  signal.addEventListener("abort", () => (invocation.abortMs = loop.nowMs));
  return signal;
}

/** Mostly as short as a few messages, so that the end of a call races them. Sometimes longer than a Lease. */
export function durationMs({ random, settings }: World): number {
  return random.chance(0.9) ? random.spread(0.1, 30) : random.spread(30, 1.5 * settings.leaseMs);
}

/** Ends after `ms`, which may be never, or fails as soon as the signal aborts. */
export function work({ loop }: World, ms: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    signal?.addEventListener("abort", () => reject(signal.reason));
    if (ms < Infinity) loop.after(loop.current, ms, resolve);
  });
}
