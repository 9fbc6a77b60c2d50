import { pause } from "../retry.js";

const LOOK_MS = 10;

/** Counts the calls that a server has not answered yet, so that a shutdown can wait for them. */
export class OpenCalls {
  #count = { open: 0 };

  /** The caller takes one from `open` once it has answered. */
  begin(): { open: number } {
    this.#count.open++;
    return this.#count;
  }

  /** Waits for those that are open now. A caller with nowhere else to go keeps making new ones. */
  async answered(limitMs: number): Promise<void> {
    const count = this.#count;
    this.#count = { open: 0 };
    for (const endMs = performance.now() + limitMs; count.open > 0 && performance.now() < endMs;) await pause(LOOK_MS);
    // The last answers are still on their way to the socket.
    await pause(2 * LOOK_MS);
  }
}
