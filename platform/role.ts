import { randomUUID } from "node:crypto";
import type { Logger } from "./logger.js";
import { mayPass } from "./retry.js";
import type { SharedStorage } from "./storage/shared-storage.js";

const BEAT_MS = 500;
/** A standby counts beats that it misses, not time, so that its own stall is not blamed on the holder. */
const SILENT_BEATS_MAX = 6;

/** What is stored and announced: the latest term, and whether its holder has given it up. */
interface Term {
  number: number;
  resigned: boolean;
}

export interface RoleOptions {
  storage: SharedStorage;
  /** A key's token. */
  name: string;
  logger: Logger;
  /** Whether this process could take the role up now. */
  isFit?: () => boolean;
  onGained(): void;
  /** Another process has a later term. */
  onLost(): void;
}

/**
 * Chooses one process for a job that is wasteful to do twice. For a moment two may hold it, so no guarantee may rest
 * on this.
 *
 * A term goes to whoever creates its key, which takes a quorum. The holder's beats are not stored: they cost no disk,
 * and go on while JetStream elects a leader of its own.
 */
export class Role {
  readonly #id = randomUUID();
  readonly #timer = setInterval(() => this.#beat(), BEAT_MS).unref();
  readonly #unsubscribe: () => void;
  /** The term that this process holds, or 0. */
  #held = 0;
  /** The latest term whose holder has been heard, and how long ago. */
  #heard = { number: 0, silentBeats: 0 };
  #sureUntilMs = 0;
  #busy: Promise<void> | undefined;
  #closed = false;

  constructor(private readonly options: RoleOptions) {
    this.#unsubscribe = options.storage.onAnnouncement(options.name, (text) => this.#hear(JSON.parse(text) as Term));
  }

  /** It holds the role, and has not been stalled or cut off for long enough that another may have taken it. */
  get isSure(): boolean {
    return this.#held > 0 && performance.now() < this.#sureUntilMs && this.options.storage.isReachable;
  }

  /** Takes the role if it is free. That is also tried whenever its holder resigns or falls silent. */
  stand(): Promise<void> {
    return this.#inTurn(() => this.#stand());
  }

  /** Lets a standby take over at once. */
  async close(): Promise<void> {
    this.#closed = true;
    clearInterval(this.#timer);
    this.#unsubscribe();
    await this.#busy;
    const { storage, name } = this.options;
    const term = { number: this.#held, resigned: true };
    const wasSure = this.isSure;
    this.#held = 0;
    if (!wasSure) return;
    await this.#inTurn(() => this.#store(term));
    storage.announce(name, JSON.stringify(term));
  }

  #beat(): void {
    const { storage } = this.options;
    if (this.#held > 0) {
      this.#announce();
      if (!this.isSure) this.#sureUntilMs = 0;
      if (!this.isSure && storage.isReachable) void this.#inTurn(() => this.#verify());
    } else if (!storage.isReachable) this.#heard.silentBeats = 0;
    else if (++this.#heard.silentBeats >= SILENT_BEATS_MAX || this.#heard.number === 0) void this.stand();
  }

  #announce(): void {
    this.options.storage.announce(this.options.name, JSON.stringify({ number: this.#held, resigned: false }));
  }

  #hear({ number, resigned }: Term): void {
    // Its own beat has come back, so the standbys have it too.
    if (number === this.#held && this.isSure) return this.#reassure();
    if (number === this.#held || number < this.#heard.number) return;
    this.#heard = { number, silentBeats: resigned ? SILENT_BEATS_MAX : 0 };
    if (this.#held > 0) this.#lose();
    else if (resigned) void this.stand();
  }

  #reassure(): void {
    this.#sureUntilMs = performance.now() + (SILENT_BEATS_MAX - 2) * BEAT_MS;
  }

  async #stand(): Promise<void> {
    const { storage, name, logger, isFit = () => true } = this.options;
    if (this.#held > 0 || !isFit()) return;
    const latest = await this.#latest();
    // The holder of a term that is news here has not had the time to be heard.
    if (latest.number > this.#heard.number) this.#heard = { number: latest.number, silentBeats: 0 };
    const gaveUp = latest.resigned && latest.number === this.#heard.number;
    if (this.#closed || !(gaveUp || this.#heard.silentBeats >= SILENT_BEATS_MAX)) return;
    const number = this.#heard.number + 1;
    const winner = Buffer.from(await storage.create(`role.${name}.${number}`, Buffer.from(this.#id))).toString();
    if (this.#heard.number > number) return;
    this.#heard = { number, silentBeats: 0 };
    if (winner !== this.#id) return;
    this.#held = number;
    this.#reassure();
    this.#announce();
    logger.info({ role: name, term: number }, "this process is now active");
    if (!this.#closed) this.options.onGained();
    await this.#store({ number, resigned: false });
  }

  async #verify(): Promise<void> {
    const held = this.#held;
    const successor = await this.options.storage.get(`role.${this.options.name}.${held + 1}`);
    if (this.#held !== held) return;
    if (!successor) return this.#reassure();
    this.#heard = { number: held + 1, silentBeats: 0 };
    this.#lose();
  }

  #lose(): void {
    this.#held = 0;
    this.options.logger.warn({ role: this.options.name }, "another process has taken over; standing by");
    if (!this.#closed) this.options.onLost();
  }

  /** Only a hint, which saves a newcomer from trying every term in turn. */
  async #latest(): Promise<Term> {
    const stored = await this.options.storage.get(`role.${this.options.name}.latest`);
    return stored ? (JSON.parse(Buffer.from(stored).toString()) as Term) : { number: 0, resigned: true };
  }

  #store(term: Term): Promise<void> {
    return this.options.storage.put(`role.${this.options.name}.latest`, Buffer.from(JSON.stringify(term)));
  }

  /** What fails is tried again at a later beat. */
  #inTurn(work: () => Promise<void>): Promise<void> {
    return (this.#busy ??= work()
      .catch((err: unknown) => {
        this.options.logger[mayPass(err) ? "warn" : "error"]({ err, role: this.options.name }, "an election failed");
      })
      .finally(() => (this.#busy = undefined)));
  }
}
