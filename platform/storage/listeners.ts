/** Who listens to which Run. */
export class Listeners<Listener> {
  readonly #byRun = new Map<string, Set<Listener>>();

  add(runId: string, listener: Listener): void {
    const listeners = this.#byRun.get(runId);
    if (listeners) listeners.add(listener);
    else this.#byRun.set(runId, new Set([listener]));
  }

  delete(runId: string, listener: Listener): void {
    const listeners = this.#byRun.get(runId);
    if (listeners?.delete(listener) && listeners.size === 0) this.#byRun.delete(runId);
  }

  of(runId: string): ReadonlySet<Listener> | undefined {
    return this.#byRun.get(runId);
  }

  /** Removes them all, and gives them. */
  take(): Listener[] {
    const all = [...this.#byRun.values()].flatMap((listeners) => [...listeners]);
    this.#byRun.clear();
    return all;
  }
}
