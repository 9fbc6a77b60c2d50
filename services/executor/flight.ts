/** A call in flight. Most are never cancelled and never look at their signal, so it is made on demand. */
export class Flight {
  readonly #startMs = performance.now();
  #controller: AbortController | undefined;
  #onAbort: (() => void) | undefined;
  aborted = false;

  constructor(readonly interruptible: boolean) {}

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.aborted) this.#controller.abort();
    return this.#controller.signal;
  }

  get elapsedMs(): number {
    return Math.round(performance.now() - this.#startMs);
  }

  onAbort(listener: () => void): void {
    this.#onAbort = listener;
  }

  abort(): void {
    if (this.aborted) return;
    this.aborted = true;
    this.#onAbort?.();
    this.#controller?.abort();
  }
}
