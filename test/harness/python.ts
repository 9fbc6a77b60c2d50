import { execFile } from "node:child_process";
import { promisify } from "node:util";

/** The first of these programs that works. Without one its tests are skipped, or fail in CI. */
export async function findProgram(programs: string[], args: string[]): Promise<string | undefined> {
  for (const program of programs) if (await promisify(execFile)(program, args).catch(() => false)) return program;
  return process.env.CI === "true" ? programs[0] : undefined;
}

/** One that has gRPC. */
export const python = await findProgram(["/usr/bin/python3", "python3"], ["-c", "import grpc, grpc_tools.protoc"]);
