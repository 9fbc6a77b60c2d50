import { spawn, type ChildProcess } from "node:child_process";
import { createInterface } from "node:readline";

// The shell leaves a watcher on our end of its standard input and then becomes the program. The kernel closes that
// pipe however we die. The watcher signals its own process group, so it cannot hit a process id that was reused.
const WATCH_THEN_EXEC = `
signal=$1; shift
exec 4<&0 </dev/null
(read -r _ <&4; kill -s "$signal" 0) >/dev/null 2>&1 3>&- &
exec "$@" 4<&-`;

const STOP_GRACE_MS = 30_000;
const LINES_KEPT = 10;

export interface TetherOptions {
  /** Sees each line of the program's standard error, and returns true once it is ready. */
  isReady: (line: string) => boolean;
  /** What the program gets when this process dies without stopping it. */
  orphanSignal: "KILL" | "QUIT";
  /** An open file that the program keeps until it ends. */
  heldFd?: number;
  cwd?: string;
  user?: { uid: number; gid: number };
}

export interface Tethered {
  pid: number;
  /** Sends SIGINT and resolves when the program has ended. Harmless if it already has. */
  stop: () => Promise<void>;
}

/** The message is the end of what the program wrote. */
export class EndedBeforeReady extends Error {}

/**
 * Starts a server that cannot outlive this process. It has a session of its own, so the terminal's Ctrl-C reaches
 * only us, and we choose when it stops.
 */
export async function startTethered(program: string, args: string[], options: TetherOptions): Promise<Tethered> {
  const child = spawn("/bin/sh", ["-c", WATCH_THEN_EXEC, "sh", options.orphanSignal, program, ...args], {
    detached: true,
    stdio: ["pipe", "ignore", "pipe", options.heldFd ?? "ignore"],
    cwd: options.cwd,
    ...options.user,
  });
  const ended = new Promise<void>((resolve) => child.once("exit", () => resolve()));
  const pid = await untilReady(child, options.isReady);
  return {
    pid,
    async stop() {
      child.kill("SIGINT");
      child.kill("SIGCONT");
      const timer = setTimeout(() => child.kill("SIGKILL"), STOP_GRACE_MS);
      await ended;
      clearTimeout(timer);
    },
  };
}

function untilReady(child: ChildProcess, isReady: TetherOptions["isReady"]): Promise<number> {
  return new Promise((resolve, reject) => {
    child.on("error", reject);
    const { pid, stderr } = child;
    if (pid === undefined || !stderr) return;
    let lastLines: string[] = [];
    const lines = createInterface({ input: stderr });
    lines.on("line", (line) => {
      lastLines = [...lastLines, line].slice(-LINES_KEPT);
      if (!isReady(line)) return;
      lines.close();
      // A full pipe would block the server.
      stderr.resume();
      resolve(pid);
    });
    child.once("close", (code, signal) => {
      reject(new EndedBeforeReady(lastLines.join("\n") || `it ended with ${signal ?? `exit code ${code}`}`));
    });
  });
}
