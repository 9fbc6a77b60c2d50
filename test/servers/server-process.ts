import { execFileSync } from "node:child_process";
import type { Tethered } from "../../platform/servers/tether.js";

/** A local server that can be killed, frozen and started again, with the processes that it has started. */
export class ServerProcess {
  #running: Tethered | undefined;

  constructor(private readonly launch: () => Promise<Tethered>) {}

  async start(): Promise<void> {
    this.#running = await this.launch();
  }

  /** Any signal but SIGKILL lets it shut down in order. */
  async kill(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    const running = this.#running;
    if (signal === "SIGKILL") this.#signal(signal);
    this.#running = undefined;
    await running?.stop();
  }

  freeze(): void {
    this.#signal("SIGSTOP");
  }

  thaw(): void {
    this.#signal("SIGCONT");
  }

  /** Each of PostgreSQL's children has a group of its own. The watcher that ties the server to us is left alone. */
  #signal(signal: NodeJS.Signals): void {
    const pid = this.#running?.pid;
    if (!pid) return;
    process.kill(pid, "SIGSTOP");
    const children = execFileSync("ps", ["-A", "-o", "pid=,ppid=,pgid="], { encoding: "utf8" })
      .split("\n")
      .map((line) => line.trim().split(/\s+/).map(Number))
      .filter(([, parent, group]) => parent === pid && group !== pid);
    for (const [child] of children) process.kill(child, signal);
    process.kill(pid, signal);
  }
}
