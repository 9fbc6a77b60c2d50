/** 10,000 a second, which is about half a core in the gateway and NATS. */
const SENDS_PER_TICK = 50;
const TICK_MS = 5;

/**
 * Paces an executor's live tokens. Below the rate they go out in this turn of the event loop. Above it the Runs take
 * turns, and each sends all that it has gathered, so more tokens make longer messages and not more of them.
 */
export class Pacer {
  #queue: (() => void)[] = [];
  #allowance = SENDS_PER_TICK;
  #countedMs = performance.now();

  soon(send: () => void): void {
    if (this.#queue.push(send) === 1) setImmediate(this.#flush);
  }

  readonly #flush = (): void => {
    const nowMs = performance.now();
    // A loop that was kept busy may catch up, by a few ticks at most.
    const earned = ((nowMs - this.#countedMs) / TICK_MS) * SENDS_PER_TICK;
    this.#allowance = Math.min(this.#allowance + earned, 10 * SENDS_PER_TICK);
    this.#countedMs = nowMs;
    const sends = this.#queue.splice(0, this.#allowance);
    this.#allowance -= sends.length;
    if (this.#queue.length > 0) setTimeout(this.#flush, TICK_MS);
    for (const send of sends) send();
  };
}
