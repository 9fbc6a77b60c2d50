import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";

const { RUNNEL_CACHE_DIR, XDG_CACHE_HOME, PATH = "", CI } = process.env;
/** Where `.ci/run` installs them. */
const INSTALLED = join(
  RUNNEL_CACHE_DIR || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "runnel"),
  "kubernetes/bin",
);

export const pathOf = (program: string) =>
  [INSTALLED, ...PATH.split(delimiter)].map((folder) => join(folder, program)).find((path) => existsSync(path));

/** Whether to skip the tests that need these programs. CI never does. */
export function lacks(...programs: string[]): boolean {
  const missing = programs.filter((program) => !pathOf(program)).join(", ");
  if (!missing) return false;
  if (CI) throw new Error(`CI needs ${missing}: run \`.ci/run install\`.`);
  process.stderr.write(`Skipping the tests of deploy/ that need ${missing}. \`.ci/run install\` installs them.\n`);
  return true;
}
