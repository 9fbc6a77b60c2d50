import type { Row } from "./row.js";

/** A Run's place in a lane, which is a doubly linked list so that any Run can leave it at once. */
export interface Place {
  row: Row;
  lane: Lane;
  ticket: number;
  sinceMs: number;
  previous: Place | undefined;
  next: Place | undefined;
}

/** One tenant's Runs of one rank that the same executors can take, oldest first. */
interface Lane {
  key: string;
  rank: number;
  first: Place | undefined;
  last: Place | undefined;
}

/** The runnable Runs. Tenants take turns; within one, the highest rank goes first, and then the oldest. */
export class Queue {
  /** In the order of their next turn. */
  readonly #tenants = new Map<string, Map<string, Lane>>();
  #tickets = 0;
  size = 0;

  get isEmpty(): boolean {
    return this.#tenants.size === 0;
  }

  /** When the Run that has waited longest was added. */
  get oldestMs(): number {
    let oldest = Infinity;
    for (const lanes of this.#tenants.values())
      for (const { first } of lanes.values()) oldest = Math.min(oldest, first?.sinceMs ?? Infinity);
    return oldest;
  }

  /** Runs with the same `kind` must be alike to every executor. */
  add(row: Row, kind: string, sinceMs: number): void {
    // At one priority, finishing what has begun comes before beginning more.
    const rank = 2 * row.priority + Number(row.standing.attempt > 0);
    const key = `${rank}${kind}`;
    const lanes = this.#tenants.get(row.tenant) ?? new Map<string, Lane>();
    this.#tenants.set(row.tenant, lanes);
    const lane = lanes.get(key) ?? { key, rank, first: undefined, last: undefined };
    lanes.set(key, lane);
    const place: Place = { row, lane, ticket: this.#tickets++, sinceMs, previous: lane.last, next: undefined };
    if (lane.last) lane.last.next = place;
    else lane.first = place;
    lane.last = row.place = place;
    this.size++;
  }

  remove(row: Row): void {
    if (!row.place) return;
    const { lane, previous, next } = row.place;
    row.place = undefined;
    this.size--;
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
      for (const { first, rank } of lanes.values()) {
        const ahead =
          first && (!best || (rank === best.lane.rank ? first.ticket < best.ticket : rank > best.lane.rank));
        if (ahead && accepts(first.row)) best = first;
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
