// What runs inside the jail, around the model's code. Each function is sent there as its source text, so it can use
// nothing of this module but types. No cap rests on any of it: the program can undo it all.
import type * as Crypto from "node:crypto";
import type * as Fs from "node:fs";
import type { Asked } from "../../../core/program.js";

export interface Opening {
  code: string;
  seed: string;
  startMs: number;
}

/** `index` counts the program's calls from 0. `value` is the error's message unless the outcome is `ok`. */
export interface Reply {
  index: number;
  timeMs: number;
  outcome: string;
  value: unknown;
}

export type GuestMessage = { asked: Asked[] } | { resultJson: string } | { thrown: string; code: string };

/** Its reads block, so a result arrives only when the program has nothing else to do, and a replay goes the same way. */
function openChannel(require: NodeJS.Require) {
  const { readSync, writeFileSync } = require("node:fs") as typeof Fs;
  const { deserialize } = require("node:v8") as typeof import("node:v8");
  const read = (length: number): Buffer => {
    const bytes = Buffer.allocUnsafe(length);
    for (let at = 0, count; at < length; at += count) {
      count = readSync(3, bytes, at, length - at, null);
      if (count === 0) process.exit(1);
    }
    return bytes;
  };
  // This fails if the executor died before the kernel had been told to end the jail along with it.
  writeFileSync(3, "\n");
  return {
    send: (message: GuestMessage): void => writeFileSync(3, `${JSON.stringify(message)}\n`),
    receive: (): unknown => deserialize(read(read(4).readUInt32LE())),
  };
}

/** Node would queue what it cannot write at once, and lose it at the end. */
function printAtOnce(require: NodeJS.Require): void {
  const { writeFileSync } = require("node:fs") as typeof Fs;
  const { Writable } = require("node:stream") as typeof import("node:stream");
  const stream = new Writable({
    write(chunk: Buffer, _, done) {
      writeFileSync(1, chunk);
      done();
    },
  });
  for (const name of ["stdout", "stderr"]) Object.defineProperty(process, name, { value: stream });
  globalThis.console = new console.Console({ stdout: stream, colorMode: false, inspectOptions: { depth: 8 } });
}

function seedRandomness(require: NodeJS.Require, seed: string): void {
  const crypto = require("node:crypto") as typeof Crypto;
  const key = crypto.createHash("sha256").update(seed).digest();
  const stream = crypto.createCipheriv("aes-256-ctr", key, Buffer.alloc(16));
  let pool = Buffer.alloc(0);
  let used = 0;
  Math.random = () => {
    if (used === pool.length) [pool, used] = [stream.update(Buffer.alloc(6000)), 0];
    return pool.readUIntLE((used += 6) - 6, 6) / 2 ** 48;
  };
  const digit = (mark: string): string =>
    (mark === "x" ? Math.floor(Math.random() * 16) : 8 + Math.floor(Math.random() * 4)).toString(16);
  const randomUUID = () => "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx".replace(/[xy]/g, digit);
  for (const module of [crypto, crypto.webcrypto]) Object.defineProperty(module, "randomUUID", { value: randomUUID });
}

/** The clock follows the log and the program's timers. Each look moves it a little, so that a busy wait ends. */
function replaceClock(startMs: number) {
  let nowMs = startMs;
  let lastId = 0;
  const timers = new Map<number, { dueMs: number; fire: () => void }>();
  const now = (): number => Math.floor((nowMs += 1 / 1024));
  globalThis.Date = new Proxy(Object.assign(Date, { now }), {
    construct: (Real, args, target) => Reflect.construct(Real, args.length > 0 ? args : [now()], target) as Date,
    apply: (Real) => new Real(now()).toString(),
  });
  const setter =
    (repeats: boolean) =>
    (callback: (...args: unknown[]) => void, delayMs?: number, ...args: unknown[]): number => {
      const id = ++lastId;
      const set = () => timers.set(id, { dueMs: nowMs + Math.max(1, Number(delayMs) || 0), fire });
      const fire = (): void => {
        if (repeats) set();
        else timers.delete(id);
        callback(...args);
      };
      set();
      return id;
    };
  const clear = (id: number): void => void timers.delete(id);
  Object.assign(globalThis, { setTimeout: setter(false), setInterval: setter(true) });
  Object.assign(globalThis, { clearTimeout: clear, clearInterval: clear });
  return {
    reach: (timeMs: number): void => void (nowMs = Math.max(nowMs, timeMs)),
    /** Sleeps until the next timer and fires it. Gives false if there is none. */
    fireNext(): boolean {
      let next;
      for (const timer of timers.values()) if (!next || timer.dueMs < next.dueMs) next = timer;
      if (!next) return false;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, next.dueMs - nowMs);
      nowMs = Math.max(nowMs, next.dueMs);
      next.fire();
      return true;
    },
  };
}

/** A `bigint` is written as the integer that it is. */
function toJson(value: unknown): string {
  const mark = `bigint${process.hrtime.bigint()}:`;
  const json = JSON.stringify(value, (_, inner: unknown) => (typeof inner === "bigint" ? `${mark}${inner}` : inner));
  return (json ?? "null").replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1");
}

/** An error as the model is shown it: with the program's own lines of the stack, and no others. */
function describe(require: NodeJS.Require, error: unknown): GuestMessage {
  const { inspect } = require("node:util") as typeof import("node:util");
  if (!(error instanceof Error)) return { thrown: inspect(error).slice(0, 2000), code: "" };
  const place = /^program:\d+\n.*/.exec(error.stack ?? "")?.[0].replace("\n", ": ");
  const places = place ? [place] : (error.stack?.match(/\bprogram:\d+(?=:\d+\)?$)/gm) ?? []);
  const lines = [
    String(error).slice(0, 2000),
    ...places.map((at) => at.replace("program:", "  at line ").slice(0, 200)),
  ];
  return { thrown: lines.join("\n"), code: String((error as { code?: string }).code ?? "") };
}

function main(require: NodeJS.Require): void {
  const channel = openChannel(require);
  const { code, seed, startMs } = channel.receive() as Opening;
  const clock = replaceClock(startMs);
  seedRandomness(require, seed);
  printAtOnce(require);
  for (const name of Object.keys(process.env)) delete process.env[name];

  const end = (message: GuestMessage): never => (channel.send(message), process.exit());
  const fail = (error: unknown): never => end(describe(require, error));
  const asked: Asked[] = [];
  const open = new Map<number, (reply: Reply) => void>();
  let calls = 0;
  let resultJson: string | undefined;

  const call = async (name: string, input: unknown = {}): Promise<unknown> => {
    asked.push({ name, argumentsJson: toJson(input) });
    const { outcome, value } = await new Promise<Reply>((resolve) => open.set(calls++, resolve));
    if (outcome === "ok") return value;
    throw Object.assign(new Error(`${name}: ${String(value)}`), { name: "ToolError", tool: name, outcome });
  };
  const isTool = (name: string | symbol): name is string => typeof name === "string" && !/^(then|toJSON)$/.test(name);
  const tools = new Proxy({}, { get: (_, name) => (isTool(name) ? (input: unknown) => call(name, input) : undefined) });
  const fetch = () => Promise.reject(Object.assign(new Error("fetch failed"), { code: "ENETDOWN" }));
  Object.assign(globalThis, { tools, fetch });

  const { setImmediate } = globalThis;
  const step = (): void => {
    if (open.size > 0) {
      channel.send({ asked: asked.splice(0) });
      const reply = channel.receive() as Reply;
      clock.reach(reply.timeMs);
      open.get(reply.index)?.(reply);
      open.delete(reply.index);
    } else if (resultJson !== undefined) end({ resultJson });
    else if (!clock.fireNext()) fail(new Error("It awaits a promise that nothing will ever settle."));
  };
  process
    .on("beforeExit", () => setImmediate(step))
    .on("uncaughtException", fail)
    .on("unhandledRejection", fail);

  const source = `(async () => {${code}\n})\n//# sourceURL=program`;
  // Only a Script tells the line of a syntax error, and only `eval` lets the code use `import()`.
  new (require("node:vm") as typeof import("node:vm")).Script(source, { filename: "program" });
  const run = (0, eval)(source) as () => Promise<unknown>;
  run()
    .then((value) => void (resultJson = toJson(value)))
    .catch(fail);
}

const PARTS = [openChannel, printAtOnce, seedRandomness, replaceClock, toJson, describe, main];

/** A transpiler that keeps names, as tsx does, puts calls of `__name` into functions. */
export const GUEST = `(() => { const __name = (named) => named; ${PARTS.join("\n")} ${main.name}(require); })()`;
