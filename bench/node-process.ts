import { fork } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { NODE_FLAGS } from "../scripts/node-flags.mjs";

export interface NodeProcess {
  name: string;
  pid: number;
  /** "host:port" */
  address: string;
  /** After a forced collection. What is live is the heap and buffers. */
  memory(): Promise<{ liveBytes: number; residentBytes: number }>;
  stop(): Promise<void>;
}

export interface ProcessOptions {
  args: string[];
  env?: Record<string, string>;
  /** Where its CPU profile is written when it stops. */
  profileDir?: string | undefined;
}

/** Starts a server on plain Node and waits for it to print its address. It ends if this process does. */
export async function startProcess(name: string, script: URL, options: ProcessOptions): Promise<NodeProcess> {
  const { args, env, profileDir } = options;
  const execArgv = [...NODE_FLAGS, "--expose-gc", "--import", new URL("preload.mjs", import.meta.url).href];
  if (profileDir)
    execArgv.push("--cpu-prof", `--cpu-prof-dir=${resolve(profileDir)}`, `--cpu-prof-name=${name}.cpuprofile`);
  // A developer's own settings must not point a benchmark at their data.
  const inherited = Object.entries(process.env).filter(
    ([key]) => !/^(RUNNEL_|OPENAI_|ANTHROPIC_|NATS_|DATABASE_URL$)/.test(key),
  );
  const child = fork(script, args, {
    execArgv,
    env: { ...Object.fromEntries(inherited), ...env },
    stdio: ["ignore", "pipe", "inherit", "ipc"],
  });
  const exited = once(child, "exit");
  const ended = async (): Promise<never> => {
    const [code, signal] = await exited;
    throw new Error(`The ${name} process ended with ${signal ?? code}.`);
  };
  const serving = new Promise<string>((found) => {
    createInterface({ input: child.stdout! }).on("line", (line) => {
      const address = /serving on (\S+)$/.exec(line)?.[1];
      if (address) found(address);
      else console.error(line);
    });
  });
  return {
    name,
    pid: child.pid!,
    address: await Promise.race([serving, ended()]),
    async memory() {
      child.send("memory");
      const [bytes] = await Promise.race([once(child, "message"), ended()]);
      return bytes;
    },
    async stop() {
      child.kill("SIGTERM");
      await exited;
    },
  };
}
