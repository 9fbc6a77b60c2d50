import { spawnSync } from "node:child_process";
import { constants } from "node:os";
import { clip } from "../../../core/content.js";
import { MIB } from "../../../core/limits.js";
import type { Jail } from "./jail.js";
import { FILES_MAX, type Caps } from "./options.js";

/** How bubblewrap reports a program that the filter killed. */
export const FORKED = 128 + constants.signals.SIGSYS;

/** It prints the names of the checks that failed, and then must die of starting a process. */
const scriptFor = ({ memoryMib, tmpMib }: Caps): string => `
  const fails = (act) => { try { act(); return false; } catch { return true; } };
  const tmp = fs.statfsSync("/tmp");
  const holds = {
    files: !fs.existsSync("/etc") && !fs.existsSync("/proc") && fails(() => fs.writeFileSync("/probe", "")),
    environment: !process.env.PATH,
    memory: fails(() => new ArrayBuffer(${(memoryMib + 64) * MIB})),
    tmp: tmp.blocks * tmp.bsize <= ${tmpMib * MIB} && tmp.files <= ${FILES_MAX},
  };
  const report = (network) => {
    fs.writeSync(1, JSON.stringify(Object.entries({ ...holds, network }).flatMap(([name, held]) => (held ? [] : name))));
    child_process.spawnSync("/node", ["--version"]);
    process.exit();
  };
  net.createServer().on("error", () => report(true)).listen("/tmp/probe", () => report(false));`;

/** Throws, with the reason, unless a script in this jail starts and is really confined. */
export function probe(jail: Jail, caps: Caps): void {
  const { error, status, stdout, stderr } = jail.launch(scriptFor(caps), (file, args, options) =>
    spawnSync(file, args, { ...options, input: jail.filter, timeout: 60_000, killSignal: "SIGKILL" }),
  );
  const failed = stdout?.toString();
  if (!failed) {
    const said = stderr
      ?.toString()
      .replace(/^Warning: .*/gm, "")
      .trim();
    throw new Error(clip(said || (error?.message ?? `its test ended with status ${status}`), 500));
  }
  if (failed !== "[]") throw new Error(`these are not confined: ${clip(failed, 500)}`);
  if (status !== FORKED) throw new Error("a program was able to start a process");
  if (!jail.kernelCapsThreads()) throw new Error("the kernel does not cap this user's threads");
}
