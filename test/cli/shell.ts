import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { CLI, Program } from "../harness/program.js";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

export interface ShellOptions {
  cwd?: string;
  env?: Record<string, string | undefined>;
  stdin?: string | Buffer;
}

/** A developer's own deployment must stay out of reach, and so must the settings of the npm that runs the tests. */
const OUTER_SETTING =
  /^(NATS_|DATABASE_URL$|RUNNEL_(?!CACHE_DIR$)|npm_(command|lifecycle|package|config_local_prefix))/;

/** Runs a program to its end. */
export async function shell([program, ...args]: string[], { cwd = ROOT, env, stdin }: ShellOptions = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !OUTER_SETTING.test(name));
  const child = spawn(program, args, { cwd, env: { ...Object.fromEntries(inherited), ...env }, timeout: 300_000 });
  // It may refuse its input without reading it all.
  child.stdin.on("error", () => {}).end(stdin);
  const [stdout, stderr, [exit]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return { exit, stdout, stderr };
}

export const runnel = (args: string[], options?: ShellOptions) => shell([process.execPath, CLI, ...args], options);

/** A `runnel dev` on a free port, whose data lies where commands run in `folder` look for it. */
export function devIn(folder: string, args: string[] = [], env = {}): Program {
  return new Program([CLI, "dev", "--port", "0", "--data", join(folder, ".runnel"), ...args], env);
}
