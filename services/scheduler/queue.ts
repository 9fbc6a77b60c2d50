import type { Row } from "./row.js";

/** A Run's place in a lane, which is a doubly linked list so that any Run can leave it at once. */
export interface Place {
  row: Row;
  lane: Lane;
  ticket: number;
  previous: Place | undefined;
  next: Place | undefined;
}

/** One tenant's Runs that the same executors can take, oldest first. */
interface Lane {
  key: string;
  first: Place | undefined;
  last: Place | undefined;
}

/** The runnable Runs. Tenants take turns; within one, the oldest goes first. */
export class Queue {
  /** In the order of their next turn. */
  readonly #tenants = new Map<string, Map<string, Lane>>();
  #tickets = 0;

  get isEmpty(): boolean {
    return this.#tenants.size === 0;
  }

  /** Runs with the same `key` must be alike to every executor. */
  add(row: Row, key: string): void {
    const lanes = this.#tenants.get(row.tenant) ?? new Map<string, Lane>();
    this.#tenants.set(row.tenant, lanes);
    const lane = lanes.get(key) ?? { key, first: undefined, last: undefined };
    lanes.set(key, lane);
    const place: Place = { row, lane, ticket: this.#tickets++, previous: lane.last, next: undefined };
    if (lane.last) lane.last.next = place;
    else lane.first = place;
    lane.last = row.place = place;
  }

  remove(row: Row): void {
    if (!row.place) return;
    const { lane, previous, next } = row.place;
    row.place = undefined;
    if (previous) previous.next = next;
    else lane.first = next;
    if (next) next.previous = previous;
    else lane.last = previous;
    const lanes = this.#tenants.get(row.tenant);
    if (!lane.first) lanes?.delete(lane.key);
    if (lanes?.size === 0) this.#tenants.delete(row.tenant);
  }

  /** Removes the next Run that `accepts`, and sends its tenant to the back. */
  take(accepts: (row: Row) => boolean): Row | undefined {
    for (const [tenant, lanes] of this.#tenants) {
      let best: Place | undefined;
      for (const { first } of lanes.values()) {
        if (first && (!best || first.ticket < best.ticket) && accepts(first.row)) best = first;
      }
      if (!best) continue;
      this.#tenants.delete(tenant);
      this.#tenants.set(tenant, lanes);
      this.remove(best.row);
      return best.row;
    }
    return undefined;
  }
}
