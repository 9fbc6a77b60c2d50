/**
 * Bounds the programs that run at once. A tenant gets a slot only while it holds fewer than are free, so that one
 * takes at most half and always leaves room for a newcomer. Tenants that wait take turns.
 */
export class Slots {
  readonly #held = new Map<string, number>();
  /** In the order in which the tenants' turns come. */
  readonly #waiting = new Map<string, Set<() => void>>();

  constructor(private free: number) {}

  /** Gives what frees the slot, or nothing if `signal` aborts first. */
  take(tenant: string, signal: AbortSignal): Promise<(() => void) | undefined> {
    return new Promise((resolve) => {
      if (signal.aborted) return resolve(undefined);
      const queue = this.#waiting.get(tenant) ?? new Set();
      const leave = (): void => {
        queue.delete(grant);
        if (queue.size === 0) this.#waiting.delete(tenant);
        resolve(undefined);
      };
      const grant = (): void => {
        signal.removeEventListener("abort", leave);
        resolve(() => {
          this.#count(tenant, -1);
          this.#grant();
        });
      };
      signal.addEventListener("abort", leave, { once: true });
      this.#waiting.set(tenant, queue.add(grant));
      this.#grant();
    });
  }

  #grant(): void {
    // A tenant that is served goes to the back, where this loop comes to it again.
    for (const [tenant, queue] of this.#waiting) {
      const [grant] = queue;
      if (!grant || (this.#held.get(tenant) ?? 0) >= this.free) continue;
      queue.delete(grant);
      this.#waiting.delete(tenant);
      if (queue.size > 0) this.#waiting.set(tenant, queue);
      this.#count(tenant, 1);
      grant();
    }
  }

  #count(tenant: string, change: number): void {
    const held = (this.#held.get(tenant) ?? 0) + change;
    if (held > 0) this.#held.set(tenant, held);
    else this.#held.delete(tenant);
    this.free -= change;
  }
}
