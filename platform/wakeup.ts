/** Lets one loop sleep until there is something to look at. A ring while it is awake is not lost. */
export class Wakeup {
  #rung = false;
  #resolve: (() => void) | undefined;

  readonly ring = (): void => {
    this.#rung = this.#resolve === undefined;
    this.#resolve?.();
    this.#resolve = undefined;
  };

  wait(): Promise<void> {
    const rung = this.#rung;
    this.#rung = false;
    return rung ? Promise.resolve() : new Promise((resolve) => (this.#resolve = resolve));
  }
}
