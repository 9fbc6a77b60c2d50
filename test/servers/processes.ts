import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";

/** Runs module code in a Node process of its own group, which ends with the test. Imports start at the project's root. */
export function startScript(code: string, ...args: string[]) {
  const child = spawn(process.execPath, ["--import", "tsx", "--input-type=module", "--eval", code, ...args], {
    cwd: new URL("../..", import.meta.url),
    detached: true,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  onTestFinished(() => void child.kill("SIGKILL"));
  return { child, exited, nextLine: async () => (await lines.next()).value as string };
}

/** The living processes of a group, or with that id. A zombie is not living. */
export function livingProcesses(id: number): string[] {
  return execFileSync("ps", ["-A", "-ww", "-o", "pid=,pgid=,stat=,args="], { encoding: "utf8" })
    .split("\n")
    .filter((line) => {
      const [pid, group, state] = line.trim().split(/\s+/);
      return (pid === String(id) || group === String(id)) && !state?.startsWith("Z");
    });
}
