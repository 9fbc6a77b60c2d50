import type { Offer } from "../../gen/runnel/internal/v1/scheduler.js";
import type { Row } from "./row.js";

/** Starts may bunch by this much, which makes up for timers that fire late. */
const SLACK_MS = 20;

interface Gate {
  concurrency: number;
  intervalMs: number;
  holders: Set<Row>;
  /** When the next call may start, on an even beat. */
  nextMs: number;
  timer: NodeJS.Timeout | undefined;
}

/** Each model's calls across the deployment, held to the lowest limits that any executor names. */
export class Permits {
  readonly #gates = new Map<string, Gate>();

  /** `onRoom` is called when a model that had no room may have some. */
  constructor(private readonly onRoom: () => void) {}

  setLimits(offers: Offer[]): void {
    for (const gate of this.#gates.values()) Object.assign(gate, { concurrency: Infinity, intervalMs: 0 });
    for (const [model, limits] of offers.flatMap(({ modelLimits }) => Object.entries(modelLimits))) {
      const gate = this.#gate(model);
      gate.concurrency = Math.min(gate.concurrency, limits.concurrency || Infinity);
      gate.intervalMs = Math.max(gate.intervalMs, limits.requestsPerMinute > 0 ? 60_000 / limits.requestsPerMinute : 0);
    }
  }

  isLimited(model: string): boolean {
    return this.#gates.has(model);
  }

  hasRoom(model: string): boolean {
    const gate = this.#gates.get(model);
    if (!gate) return true;
    if (gate.holders.size >= gate.concurrency) return false;
    const waitMs = gate.nextMs - performance.now();
    if (waitMs <= 0) return true;
    gate.timer ??= setTimeout(() => {
      gate.timer = undefined;
      this.onRoom();
    }, Math.ceil(waitMs));
    return false;
  }

  /** Tells whether the Run now holds a permit, or needs none. */
  take(row: Row, model: string): boolean {
    const gate = this.#gates.get(model);
    if (!gate || gate.holders.has(row)) return true;
    if (!this.hasRoom(model)) return false;
    gate.holders.add(row);
    gate.nextMs = Math.max(gate.nextMs, performance.now() - SLACK_MS) + gate.intervalMs;
    return true;
  }

  /** For a call that was already in flight when its executor attached. */
  adopt(row: Row, model: string): void {
    this.#gate(model).holders.add(row);
  }

  release(row: Row): void {
    for (const gate of this.#gates.values()) if (gate.holders.delete(row)) this.onRoom();
  }

  close(): void {
    for (const gate of this.#gates.values()) clearTimeout(gate.timer);
  }

  #gate(model: string): Gate {
    const gate = this.#gates.get(model) ?? {
      concurrency: Infinity,
      intervalMs: 0,
      holders: new Set(),
      nextMs: 0,
      timer: undefined,
    };
    this.#gates.set(model, gate);
    return gate;
  }
}
