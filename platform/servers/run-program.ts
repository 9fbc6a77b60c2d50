import { execFile } from "node:child_process";
import { promisify } from "node:util";

/** Runs a program to its end, without a shell. A failure's message holds its standard error. */
export async function runProgram(program: string, args: string[], cwd?: string): Promise<string> {
  const { stdout } = await promisify(execFile)(program, args, { cwd });
  return stdout;
}
