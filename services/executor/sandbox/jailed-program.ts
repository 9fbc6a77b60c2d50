import { spawn, type ChildProcess } from "node:child_process";
import type { Duplex } from "node:stream";
import { serialize } from "node:v8";
import { z } from "zod";
import { messageOf } from "../../../core/check.js";
import { textOf, valueOf } from "../../../core/content.js";
import { parseJson, type Json } from "../../../core/json.js";
import { MIB } from "../../../core/limits.js";
import type { Answer } from "../../../core/program.js";
import { causesUnder, type Causes } from "./causes.js";
import { GUEST, type GuestMessage, type Opening, type Reply } from "./guest.js";
import type { Jail } from "./jail.js";
import { ARGUMENTS_MIB_MAX, type Caps } from "./options.js";
import type { Ending, Program } from "./sandbox.js";

const text = z.string().transform((value) => value.toWellFormed());
const askedSchema = z.object({
  name: text.transform((name) => name.slice(0, 128).toWellFormed()),
  argumentsJson: text,
});
const messageSchema: z.ZodType<GuestMessage> = z.union([
  // Checking stops at the first fault, as a list of millions of them would hold up the executor.
  z.object({ asked: z.array(z.unknown()).transform((all) => all.map((one) => askedSchema.parse(one))) }),
  z.object({ resultJson: text }),
  z.object({ thrown: text, code: text }),
]);

const STDERR_KEPT = 8192;

/** One process, from its start to its end. Nothing that it sends is trusted. */
export class JailedProgram {
  readonly ended: Promise<Ending>;
  readonly #child: ChildProcess;
  readonly #causes: Causes;
  /** Room that is not written costs nothing, while a list of chunks would cost far more than their bytes. */
  readonly #output: Buffer;
  readonly #line = Buffer.allocUnsafeSlow(ARGUMENTS_MIB_MAX * MIB);
  #outputBytes = 0;
  #outputLeft: number;
  #stderr = "";
  #lineBytes = 0;
  #greeted = false;
  #waiting = false;
  #timeLeftMs: number;
  #resumedMs = 0;
  #timer: NodeJS.Timeout | undefined;
  #verdict: { result: Json } | { failure: string } | undefined;

  constructor(
    jail: Jail,
    caps: Caps,
    private readonly program: Program,
    signal: AbortSignal,
  ) {
    this.#causes = causesUnder(caps);
    this.#outputLeft = caps.outputKib * 1024;
    this.#output = Buffer.allocUnsafeSlow(this.#outputLeft);
    this.#timeLeftMs = caps.timeoutSeconds * 1000;
    const child = jail.launch(GUEST, (file, args, options) => spawn(file, args, { ...options, detached: true }));
    this.#child = child;
    const abort = (): void => this.#stop(this.#causes.aborted);
    this.ended = new Promise((resolve) => {
      child.on("error", (error) => this.#stop(`The program could not be started: ${error.message}`));
      child.on("close", (status) => {
        clearTimeout(this.#timer);
        signal.removeEventListener("abort", abort);
        this.#verdict ??= { failure: this.#causes.exited(status, this.#stderr) };
        // Its last word can overtake what it printed.
        const verdict = this.#outputLeft < 0 ? { failure: this.#causes.output } : this.#verdict;
        resolve({ output: this.#output.toString("utf8", 0, this.#outputBytes), ...verdict });
      });
    });
    if (child.pid === undefined) return;
    signal.addEventListener("abort", abort);
    // A broken pipe means that the process has ended, and `close` tells why.
    for (const stream of child.stdio) stream?.on("error", () => undefined);
    child.stdin?.end(jail.filter);
    child.stdout?.on("data", (chunk: Buffer) => this.#print(chunk));
    child.stderr?.on("data", (chunk: Buffer) => this.#complain(chunk));
    child.stdio[3]?.on("data", (chunk: Buffer) => this.#receive(chunk));
    const { code, seed, startMs } = program;
    this.#resume({ code, seed, startMs });
  }

  #stop(failure: string): void {
    this.#end({ failure });
  }

  #end(verdict: { result: Json } | { failure: string }): void {
    if (this.#verdict) return;
    this.#verdict = verdict;
    const { pid, exitCode, signalCode } = this.#child;
    if (pid === undefined || exitCode !== null || signalCode !== null) return;
    try {
      // The whole group, as early on bubblewrap's child is not yet tied to its parent.
      process.kill(-pid, "SIGKILL");
    } catch {
      // It has just ended by itself.
    }
  }

  #spend(bytes: number): void {
    this.#outputLeft -= bytes;
    if (this.#outputLeft < 0) this.#stop(this.#causes.output);
  }

  #print(chunk: Buffer): void {
    this.#outputBytes += chunk.copy(this.#output, this.#outputBytes);
    this.#spend(chunk.length);
  }

  /** Only Node's own last words should come this way, and they do not count as output. */
  #complain(chunk: Buffer): void {
    if (this.#stderr.length < STDERR_KEPT) this.#stderr += chunk.toString();
    else this.#spend(chunk.length);
  }

  #receive(chunk: Buffer): void {
    for (let rest = chunk; rest.length > 0 && !this.#verdict;) {
      if (this.#waiting) return this.#stop(this.#causes.garbled);
      const end = rest.indexOf("\n") + 1;
      const piece = rest.subarray(0, end || rest.length);
      rest = rest.subarray(piece.length);
      if (this.#lineBytes + piece.length > this.#line.length) return this.#stop(this.#causes.message);
      this.#lineBytes += piece.copy(this.#line, this.#lineBytes);
      if (end === 0) return;
      const line = this.#line.toString("utf8", 0, this.#lineBytes);
      this.#lineBytes = 0;
      try {
        if (this.#greeted) this.#take(messageSchema.parse(JSON.parse(line)));
        this.#greeted = true;
      } catch {
        this.#stop(this.#causes.garbled);
      }
    }
  }

  #take(message: GuestMessage): void {
    if ("thrown" in message) return this.#stop(this.#causes.thrown(message.thrown, message.code));
    if ("resultJson" in message) {
      this.#spend(Buffer.byteLength(message.resultJson));
      if (!this.#verdict) this.#end({ result: parseJson(message.resultJson) });
      return;
    }
    this.#waiting = true;
    clearTimeout(this.#timer);
    this.#timeLeftMs -= performance.now() - this.#resumedMs;
    this.program
      .exchange(message.asked)
      .then((answer) => this.#resume(replyOf(answer)))
      .catch((error: unknown) => this.#stop(messageOf(error)));
  }

  /** Its time passes only from here until it next waits for a call. */
  #resume(message: Opening | Reply): void {
    if (this.#verdict) return;
    const bytes = serialize(message);
    const length = Buffer.alloc(4);
    length.writeUInt32LE(bytes.length);
    (this.#child.stdio[3] as Duplex).write(Buffer.concat([length, bytes]));
    this.#waiting = false;
    this.#resumedMs = performance.now();
    this.#timer = setTimeout(() => this.#stop(this.#causes.time), Math.max(0, this.#timeLeftMs));
  }
}

function replyOf({ index, timeMs, outcome, result }: Answer): Reply {
  return { index, timeMs, outcome, value: outcome === "ok" ? valueOf(result) : textOf(result) };
}
