import { StorageFull, Unavailable } from "../core/errors.js";

/** Ends early, without an error, when the signal aborts. An `idle` one keeps no process alive. */
export function pause(ms: number, signal?: AbortSignal, idle?: "idle"): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal?.aborted ? 0 : ms);
    if (idle) timer.unref();
    signal?.addEventListener("abort", end);
  });
}

/** From 25 ms to a second: quick after a blip, and gentle on something that is down. */
export const backoffMs = (failures: number): number => Math.min(25 * 2 ** failures, 1000) * (0.75 + Math.random() / 2);

export const mayPass = (error: unknown): boolean => error instanceof Unavailable || error instanceof StorageFull;

/** Repeats a call that is safe to repeat, while its failure may pass and `again` agrees. */
export async function retrying<Result>(
  call: () => Promise<Result>,
  again: (error: unknown, failures: number) => boolean,
): Promise<Result> {
  for (let failures = 0; ; failures++) {
    try {
      return await call();
    } catch (error) {
      if (!mayPass(error) || !again(error, failures)) throw error;
      await pause(backoffMs(failures));
    }
  }
}
