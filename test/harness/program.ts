import { spawn, type ChildProcess } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { THRIFTY_FLAGS } from "./flags.js";

export const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

// The kernel closes standard input however the tests die, and the watcher then ends the group, even a frozen program.
const TETHERED = `exec 4<&0 </dev/null; (read -r _ <&4; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" 4<&-`;
const OWN_SETTING = /^(NATS_|DATABASE_URL$|RUNNEL_(?!CACHE_DIR$))/;

/** A Node program that can be started many times, and cannot outlive the tests. */
export class Program {
  /** Both of its outputs, from every start. */
  output = "";
  /** Its exit code, or the signal that ended it. */
  exited!: Promise<number | string>;
  #child: ChildProcess | undefined;

  constructor(
    readonly args: string[],
    readonly env: Record<string, string | undefined> = {},
  ) {}

  get pid(): number {
    return this.#child!.pid!;
  }

  /** Resolves with the match once it has printed `ready`. */
  start(ready = /serving on (\S+)\n/): Promise<RegExpExecArray> {
    const inherited = Object.entries(process.env).filter(([name]) => !OWN_SETTING.test(name));
    const child = (this.#child = spawn(
      "/bin/sh",
      ["-c", TETHERED, "sh", process.execPath, ...THRIFTY_FLAGS, ...this.args],
      {
        detached: true,
        env: { ...Object.fromEntries(inherited), ...this.env },
      },
    ));
    this.exited = once(child, "close").then(([code, signal]) => code ?? signal);
    const from = this.output.length;
    return new Promise((resolve, reject) => {
      for (const stream of [child.stdout, child.stderr]) {
        stream.setEncoding("utf8").on("data", (text) => {
          this.output += text;
          const match = ready.exec(this.output.slice(from));
          if (match) resolve(match);
        });
      }
      void this.exited.then((end) => reject(new Error(`It ended with ${end}:\n${this.output.slice(from)}`)));
    });
  }

  /** Starts it and waits for its end, which is no later than the test's. */
  async run(): Promise<{ exit: number | string; output: string }> {
    onTestFinished(() => void this.kill());
    this.start().catch(() => {});
    return { exit: await this.exited, output: this.output };
  }

  kill(signal: NodeJS.Signals = "SIGKILL"): Promise<number | string> {
    this.#child?.kill(signal);
    return this.exited;
  }

  async restart(signal?: NodeJS.Signals): Promise<void> {
    await this.kill(signal);
    await this.start();
  }

  freeze(): void {
    this.#child?.kill("SIGSTOP");
  }

  thaw(): void {
    this.#child?.kill("SIGCONT");
  }
}

const taken = new Set<number>();

/** From below the range that the system hands out, so that no other socket gets it while its service is down. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(11_000, 32_000);
    if (taken.has(port)) continue;
    taken.add(port);
    const server = createServer().listen(port, "127.0.0.1");
    if (!(await once(server, "listening").catch(() => false))) continue;
    await once(server.close(), "close");
    return port;
  }
}
