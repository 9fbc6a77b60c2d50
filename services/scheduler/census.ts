import type { Lifecycle } from "../../gen/runnel/v1/record.js";

/** How many Runs the table holds, kept as they change so that no question has to go through them all. */
export class Census {
  readonly byLifecycle = new Map<Lifecycle, number>();
  /** Only tenants that have any. */
  readonly queuedByTenant = new Map<string, number>();

  /** `from` is unset for a Run that enters the table, and `to` for one that leaves it. */
  move(tenant: string, from: Lifecycle | undefined, to: Lifecycle | undefined): void {
    if (from === to) return;
    if (from) this.#add(tenant, from, -1);
    if (to) this.#add(tenant, to, 1);
  }

  #add(tenant: string, lifecycle: Lifecycle, change: number): void {
    this.byLifecycle.set(lifecycle, (this.byLifecycle.get(lifecycle) ?? 0) + change);
    if (lifecycle !== "queued") return;
    const queued = (this.queuedByTenant.get(tenant) ?? 0) + change;
    if (queued === 0) this.queuedByTenant.delete(tenant);
    else this.queuedByTenant.set(tenant, queued);
  }
}
