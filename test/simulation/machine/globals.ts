import assert from "node:assert";
import crypto from "node:crypto";
import { syncBuiltinESMExports } from "node:module";
import zlib from "node:zlib";
import { newCommitId } from "../../../platform/commit-id.js";
import type { Loop, Process, Task } from "./loop.js";
import type { Random } from "./random.js";

/** The true time when a simulation begins. */
export const EPOCH_MS = Date.UTC(2030, 0, 1);

interface Machine {
  loop: Loop;
  random: Random;
}

let machine: Machine | undefined;
let randomBytesCalls = 0;

class Timer {
  readonly #process: Process;
  #task: Task | undefined;

  constructor(
    private readonly loop: Loop,
    private readonly ms: number,
    private readonly fire: () => void,
    private readonly repeats = false,
  ) {
    this.#process = loop.current;
    this.#arm();
  }

  #arm(): void {
    this.#task = this.loop.after(this.#process, this.ms, this.repeats ? () => (this.#arm(), this.fire()) : this.fire);
  }

  refresh(): this {
    if (!this.#task) return this;
    this.close();
    this.#arm();
    return this;
  }

  close(): void {
    if (this.#task) this.#task.run = undefined;
    this.#task = undefined;
  }

  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }
}

/** As Node has it: a delay that is out of range is 1 ms. */
const delayOf = (ms: number): number => (ms >= 1 && ms < 2 ** 31 ? Math.trunc(ms) : 1);

/** Outside a simulation the original goes on working. */
function replace(owner: any, name: string, virtual: (machine: Machine, ...args: any[]) => unknown): void {
  const real = owner[name];
  const either = (...args: unknown[]) => (machine ? virtual(machine, ...args) : real.apply(owner, args));
  for (const symbol of Object.getOwnPropertySymbols(real)) Object.assign(either, { [symbol]: real[symbol] });
  Object.defineProperty(owner, name, { value: either, configurable: true, writable: true });
}

replace(globalThis, "setTimeout", ({ loop }, run, ms, ...args) => new Timer(loop, delayOf(ms), () => run(...args)));
replace(globalThis, "setInterval", ({ loop }, run, ms) => new Timer(loop, delayOf(ms), run, true));
replace(globalThis, "setImmediate", ({ loop }, run, ...args) => new Timer(loop, 0, () => run(...args)));
for (const name of ["clearTimeout", "clearInterval", "clearImmediate"]) {
  replace(globalThis, name, (_, timer) => timer?.close());
}
replace(Date, "now", ({ loop }) => Math.floor(EPOCH_MS + loop.nowMs + loop.current.skewMs));
replace(performance, "now", ({ loop }) => loop.nowMs);
replace(Math, "random", ({ random }) => random.next());
replace(crypto, "randomBytes", ({ random }, length) => (randomBytesCalls++, random.bytes(length)));
replace(crypto, "randomUUID", ({ random }) =>
  random
    .bytes(16)
    .toString("hex")
    .replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"),
);
// These would answer from the thread pool, in real time.
replace(
  zlib,
  "gzip",
  ({ loop }, data, options, done) => new Timer(loop, 1, () => done(null, zlib.gzipSync(data, options))),
);
replace(zlib, "gunzip", ({ loop }, data, done) => new Timer(loop, 1, () => done(null, zlib.gunzipSync(data))));
syncBuiltinESMExports();

/** Commit ids come from a pool of random bytes, which an earlier simulation has left part used. */
function refillCommitIds(): void {
  const before = randomBytesCalls;
  for (let taken = 0; randomBytesCalls === before; taken++) {
    assert(taken < 100_000, "Commit ids no longer come from randomBytes");
    newCommitId();
  }
}

/** Runs the loop, with every clock, timer and source of chance in the program following it. */
export async function runVirtually(loop: Loop, random: Random, onError: (error: unknown) => void): Promise<void> {
  assert(!machine, "one simulation runs at a time");
  process.on("unhandledRejection", onError);
  try {
    machine = { loop, random };
    refillCommitIds();
    await loop.run(onError);
  } finally {
    machine = undefined;
    // Node reports rejections only when its own loop gets a turn.
    await new Promise((resolve) => setImmediate(resolve));
    process.off("unhandledRejection", onError);
  }
}
