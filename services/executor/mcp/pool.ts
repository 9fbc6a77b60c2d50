import { LimitExceeded, Unavailable } from "../../../core/errors.js";

export interface Pooled {
  /** False once it has failed, after which nobody new is given it. */
  readonly isUsable: boolean;
  close(): Promise<void>;
}

export interface Place<Connection> {
  key: string;
  /** What it counts against, each with the most connections that it allows. */
  bounds: Record<string, number>;
  idleMs: number;
  /** How long to wait for room while every connection is in use. */
  patienceMs: number;
  open: () => Connection;
}

interface Entry<Connection> {
  connection: Connection;
  place: Place<Connection>;
  users: number;
  timer?: NodeJS.Timeout;
}

/** Connections by key. The one that has been idle longest makes room for a new one, and one in use never does. */
export class Pool<Connection extends Pooled> {
  /** In the order of their last use. It also has those that failed and are still in use. */
  readonly #entries = new Set<Entry<Connection>>();
  readonly #byKey = new Map<string, Entry<Connection>>();
  readonly #closing = new Set<Promise<void>>();
  readonly #waiting = new Set<() => void>();
  #closed = false;

  async use<Result>(place: Place<Connection>, work: (connection: Connection) => Promise<Result>): Promise<Result> {
    const giveUpMs = performance.now() + place.patienceMs;
    let entry: Entry<Connection> | undefined;
    while (!(entry = this.#take(place))) await this.#release(giveUpMs);
    try {
      return await work(entry.connection);
    } finally {
      this.#giveBack(entry);
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const entry of this.#entries) this.#drop(entry);
    for (const wake of this.#waiting) wake();
    await Promise.all(this.#closing);
  }

  #take(place: Place<Connection>): Entry<Connection> | undefined {
    if (this.#closed) throw new Unavailable("The executor is shutting down.");
    let entry = this.#byKey.get(place.key);
    if (!entry?.connection.isUsable) {
      if (entry?.users === 0) this.#drop(entry);
      if (!this.#makeRoom(place)) return undefined;
      this.#byKey.set(place.key, (entry = { connection: place.open(), place, users: 0 }));
    }
    clearTimeout(entry.timer);
    entry.users++;
    this.#entries.delete(entry);
    this.#entries.add(entry);
    return entry;
  }

  #giveBack(entry: Entry<Connection>): void {
    if (--entry.users > 0 || this.#closed) return;
    if (entry.connection.isUsable) entry.timer = setTimeout(() => this.#drop(entry), entry.place.idleMs).unref();
    else this.#drop(entry);
    for (const wake of this.#waiting) wake();
  }

  #makeRoom({ bounds }: Place<Connection>): boolean {
    return Object.entries(bounds).every(([bound, most]) => {
      const counted = [...this.#entries].filter(({ place }) => Object.hasOwn(place.bounds, bound));
      if (counted.length < most) return true;
      const idle = counted.find(({ users }) => users === 0);
      if (idle) this.#drop(idle);
      return idle !== undefined;
    });
  }

  #drop(entry: Entry<Connection>): void {
    clearTimeout(entry.timer);
    this.#entries.delete(entry);
    if (this.#byKey.get(entry.place.key) === entry) this.#byKey.delete(entry.place.key);
    const closing = entry.connection.close().finally(() => this.#closing.delete(closing));
    this.#closing.add(closing);
  }

  #release(giveUpMs: number): Promise<void> {
    return new Promise((resolve, reject) => {
      const wake = () => {
        clearTimeout(timer);
        this.#waiting.delete(wake);
        resolve();
      };
      const timer = setTimeout(() => {
        this.#waiting.delete(wake);
        reject(new LimitExceeded("Every MCP connection that may be open is in use.", { limit: "mcpConnections" }));
      }, giveUpMs - performance.now());
      this.#waiting.add(wake);
    });
  }
}
