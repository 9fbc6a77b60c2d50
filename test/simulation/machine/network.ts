import { RunnelError, Unavailable } from "../../../core/errors.js";
import type { Peer } from "../../../platform/rpc/service.js";
import type { Loop, Process } from "./loop.js";
import type { Random } from "./random.js";

/** The share of messages that each mishap befalls. */
export interface Weather {
  slow: number;
  lost: number;
  duplicated: number;
}

export const CALM: Weather = { slow: 0, lost: 0, duplicated: 0 };

/** Nothing that was sent is still on its way after this long, unless one end is frozen or cut off. */
export const DELAY_MS_MAX = 3000;

export interface Stream {
  ends: readonly Process[];
  break(): void;
}

const unreachable = (): Unavailable => new Unavailable("The simulated network failed.");

/** Carries calls and streams between processes, as badly as the weather says. */
export class Network {
  weather = CALM;
  readonly streams = new Set<Stream>();

  constructor(
    private readonly loop: Loop,
    private readonly random: Random,
    /** An error that a service raised by accident. */
    private readonly onBug: (error: unknown) => void,
  ) {}

  /** A message that may overtake others. */
  post(to: Process, deliver: () => void, delayMs = this.#delayMs()): void {
    this.loop.after(to, delayMs, deliver, true);
  }

  /** `Unavailable` leaves open whether `handle` has run, or still will. Only a `repeatable` one is duplicated. */
  call<Result>(to: Process | undefined, handle: () => Promise<Result>, repeatable: boolean): Promise<Result> {
    const { loop, random, weather } = this;
    const from = loop.current;
    return new Promise((resolve, reject) => {
      const fail = (): void => this.post(from, () => reject(unreachable()));
      if (!to?.alive || this.isCut(from, to)) return fail();
      const unanswered = (): void => void handle().catch((error) => this.#vet(error));
      if (repeatable && random.chance(weather.duplicated)) this.post(to, unanswered, random.spread(0.1, DELAY_MS_MAX));
      if (random.chance(weather.lost)) {
        // The request is lost, or its reply is, or it arrives after the caller has given up.
        if (random.chance(0.7)) this.post(to, unanswered, random.chance(0.3) ? random.spread(1, DELAY_MS_MAX) : 0.1);
        return this.post(from, () => reject(unreachable()), random.spread(0.5, 500));
      }
      const reply = (settle: () => void): void => {
        to.onDeath.delete(fail);
        if (this.isCut(from, to)) fail();
        else this.post(from, settle);
      };
      to.onDeath.add(fail);
      this.post(to, () =>
        handle().then(
          (result) => reply(() => resolve(result)),
          (error) => (this.#vet(error), reply(() => reject(error))),
        ),
      );
    });
  }

  /** Messages that arrive in order, however late. */
  pipe(from: Process, to: Process): (deliver: () => void) => void {
    const queue: (() => void)[] = [];
    const deliverNext = (): void => queue.shift()?.();
    let lastMs = 0;
    return (deliver) => {
      const { nowMs } = this.loop;
      lastMs = Math.max(lastMs, Math.max(nowMs, from.cutOffUntilMs, to.cutOffUntilMs) + this.#delayMs());
      queue.push(deliver);
      this.post(to, deliverNext, lastMs - nowMs);
    };
  }

  /** A two-way stream. When it breaks, what was on its way is lost and each end finds out in its own time. */
  connect<Up, Down>(to: Process | undefined, caller: Peer<Down>, accept: (caller: Peer<Down>) => Peer<Up>): Peer<Up> {
    const from = this.loop.current;
    if (!to?.alive || this.isCut(from, to)) {
      this.post(from, () => caller.close(unreachable()));
      return { send() {}, close() {} };
    }
    const [up, down] = [this.pipe(from, to), this.pipe(to, from)];
    let callee: Peer<Up> | undefined;
    let open = true;
    const end = (error: Error | undefined): void => {
      if (!open) return;
      open = false;
      this.streams.delete(stream);
      for (const process of stream.ends) process.onDeath.delete(stream.break);
      this.post(from, () => caller.close(error));
      this.post(to, () => callee?.close());
    };
    const stream: Stream = { ends: [from, to], break: () => end(unreachable()) };
    this.streams.add(stream);
    for (const process of stream.ends) process.onDeath.add(stream.break);
    const back: Peer<Down> = {
      send: (message) => down(() => open && caller.send(message)),
      close: (error) => (open && error && this.#vet(error), down(() => end(error))),
    };
    up(() => open && (callee = accept(back)));
    return { send: (message) => up(() => open && callee?.send(message)), close: () => up(stream.break) };
  }

  isCut(a: Process, b: Process): boolean {
    return Math.max(a.cutOffUntilMs, b.cutOffUntilMs) > this.loop.nowMs;
  }

  #delayMs(): number {
    const { random, weather } = this;
    return random.chance(weather.slow) ? random.spread(2, DELAY_MS_MAX) : 0.05 + random.next();
  }

  #vet(error: unknown): void {
    if (!(error instanceof RunnelError) || error.code === "INTERNAL") this.onBug(error);
  }
}
