import { constants } from "node:os";
import { clip } from "../../../core/content.js";
import { ARGUMENTS_MIB_MAX, FILES_MAX, type Caps } from "./options.js";
import { FORKED } from "./probe.js";

const STOPPED = "The program was stopped:";

/** What the model is told of each way in which a program can fail. */
export function causesUnder({ timeoutSeconds, memoryMib, outputKib, tmpMib }: Caps) {
  const time = `${STOPPED} it ran for more than ${timeoutSeconds} s (sandbox.timeoutSeconds).`;
  const memory = `it needed more than ${memoryMib} MiB of memory (sandbox.memoryMib).`;
  const hints: [RegExp, string][] = [
    [/^(ENETDOWN|EAI_\w+|ENOTFOUND) /, "A program has no network. Use its tools."],
    [/^(ENOENT|EROFS) /, "A program has none of the host's files, and can write only in /tmp."],
    [/^ENOSPC /, `/tmp holds at most ${tmpMib} MiB (sandbox.tmpMib) in ${FILES_MAX} files.`],
    [/^ERR_WORKER_INIT_FAILED /, "A program's threads are capped."],
    [/^ERR_MEMORY_ALLOCATION_FAILED |Array buffer allocation failed/, `The cause is that ${memory}`],
  ];
  return {
    time,
    output: `${STOPPED} it printed and returned more than ${outputKib} KiB (sandbox.outputKib).`,
    message: `${STOPPED} its result, or the arguments of the calls that it made at once, passed ${ARGUMENTS_MIB_MAX} MiB.`,
    garbled: `${STOPPED} it wrote to the channel that carries its tool calls.`,
    aborted: `${STOPPED} its Run does not need it any more.`,

    thrown(error: string, code: string): string {
      const hint = hints.find(([pattern]) => pattern.test(`${code} ${error}`))?.[1];
      return `The program threw ${clip(error, 3000)}${hint ? `\n${hint}` : ""}`;
    },

    /** The process ended with no last word. bubblewrap gives 128 more than the signal that ended it. */
    exited(status: number | null, stderr: string): string {
      if (status === FORKED) return `${STOPPED} it tried to start a process, which a program cannot do.`;
      if (status === 128 + constants.signals.SIGXCPU) return time;
      if (/out of memory|\bOOM\b|bad_alloc|allocation failed|invalid (size|table size|array length)/i.test(stderr))
        return `${STOPPED} ${memory}`;
      const signal = Object.entries(constants.signals).find(([, number]) => 128 + number === status)?.[0];
      if (signal || status === null)
        return `The program crashed (${signal ?? "killed"}), which may mean that ${memory}`;
      const said = stderr.replace(/^Warning: .*/gm, "").trim();
      return `The program exited with status ${status} before it had returned. ${clip(said, 500)}`.trim();
    },
  };
}

export type Causes = ReturnType<typeof causesUnder>;
