import type { Logger } from "../../../platform/logger.js";
import type { Storage } from "../../../platform/storage/storage.js";

const KEY = "scheduler.operator-names.v1";
const HOUR_MS = 60 * 60 * 1000;
/** Longer than an outage or a release, and short enough that a name can be handed to a tenant. */
const KEPT_MS = 24 * HOUR_MS;

/** The names of the operator's tools. They are stored, so that a tenant cannot step in while their server is away. */
export class OperatorNames {
  readonly #seenMs = new Map<string, number>();
  #saving = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly storage: Storage,
    private readonly logger: Logger,
  ) {}

  async load(): Promise<void> {
    const data = await this.storage.get(KEY);
    const stored = data ? (JSON.parse(Buffer.from(data).toString()) as [string, number][]) : [];
    for (const [name, seenMs] of stored) this.#seenMs.set(name, seenMs);
  }

  /** `offered` gives those that are on offer at the time. */
  keepUp(offered: () => string[]): void {
    this.#timer = setInterval(() => this.note(offered()), HOUR_MS).unref();
  }

  has(name: string): boolean {
    return Date.now() - (this.#seenMs.get(name) ?? -Infinity) < KEPT_MS;
  }

  note(names: string[]): void {
    const nowMs = Date.now();
    if (names.every((name) => nowMs - (this.#seenMs.get(name) ?? -Infinity) < HOUR_MS)) return;
    for (const name of names) this.#seenMs.set(name, nowMs);
    const data = Buffer.from(JSON.stringify([...this.#seenMs].filter(([name]) => this.has(name))));
    this.#saving = this.#saving
      .then(() => this.storage.put(KEY, data))
      .catch((error: unknown) => this.logger.warn({ err: error }, "the names of the operator's tools were not saved"));
  }

  close(): Promise<void> {
    clearInterval(this.#timer);
    return this.#saving;
  }
}
