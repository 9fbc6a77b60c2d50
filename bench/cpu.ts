import { existsSync, readdirSync, readFileSync } from "node:fs";
import type { NodeProcess } from "./node-process.js";

/** The unit of /proc's times, which Linux fixes for programs. */
const TICK_MS = 10;
const SERVERS = ["nats-server", "postgres"];

interface Stat {
  pid: number;
  program: string;
  parent: number;
  cpuMs: number;
}

function statOf(pid: string): Stat[] {
  let text: string;
  try {
    text = readFileSync(`/proc/${pid}/stat`, "utf8");
  } catch {
    // It ended after it was listed.
    return [];
  }
  const nameEnd = text.lastIndexOf(")");
  const fields = text.slice(nameEnd + 2).split(" ");
  // User and system time, then the same for the children that it has reaped.
  const ticks = fields.slice(11, 15).reduce((sum, field) => sum + Number(field), 0);
  const program = text.slice(text.indexOf("(") + 1, nameEnd);
  return [{ pid: Number(pid), program, parent: Number(fields[1]), cpuMs: ticks * TICK_MS }];
}

/** CPU time so far of this process, as "client", and on Linux of the servers that it started. */
export function cpuMsOf(processes: readonly NodeProcess[]): Record<string, number> {
  const { user, system } = process.cpuUsage();
  const times: Record<string, number> = { client: (user + system) / 1000 };
  const pids = existsSync("/proc/self/stat") ? readdirSync("/proc").filter((name) => /^\d+$/.test(name)) : [];
  const stats = pids.flatMap(statOf);
  const addChildrenOf = (ancestor: number): void => {
    for (const { pid, program, cpuMs } of stats.filter(({ parent }) => parent === ancestor)) {
      const name = processes.find((known) => known.pid === pid)?.name ?? SERVERS.find((known) => known === program);
      if (name) times[name] = (times[name] ?? 0) + cpuMs;
      addChildrenOf(pid);
    }
  };
  addChildrenOf(process.pid);
  return times;
}
