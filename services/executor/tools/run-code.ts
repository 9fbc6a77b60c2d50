import { z } from "zod";
import { RUN_CODE } from "../../../core/program.js";
import type { ProgramLink } from "../program-link.js";
import type { Caps } from "../sandbox/options.js";
import type { Program, Sandbox } from "../sandbox/sandbox.js";
import { offered, type Offered, type Tool, type ToolContext } from "./tool.js";

/** Without a link, as in a workflow's Step, a program has no tools. */
export interface ProgramTool extends Tool {
  readonly runsPrograms: true;
  run(input: unknown, call: ToolContext, link?: ProgramLink): unknown;
}

export const isProgramTool = (tool: Offered | undefined): tool is ProgramTool => !!tool && "runsPrograms" in tool;

/** Its message is the whole of what the model is told. */
export class ProgramFailed extends Error {}

const INPUT = z.object({
  code: z.string().min(1).describe("The body of an async function, in JavaScript."),
});

/** A failure is mostly explained by the last things that were printed. */
const OUTPUT_TAIL = 4000;

const descriptionOf = ({ timeoutSeconds, memoryMib, maxCalls }: Caps): string =>
  [
    "Run a JavaScript program on Node.js, to compute something or to make many tool calls and keep only what matters.",
    "The code is the body of an async function: use `await`, and `return` a JSON value. You get that value and " +
      "whatever `console.log` printed. Load Node's own modules with `require`; there are no packages.",
    "Call any of your other tools as `await tools.name({ ...arguments })`, which gives its result, already parsed. " +
      "You see only what the program returns or prints. A call that fails or is denied throws a ToolError, whose " +
      "`outcome` says which. A call that needs approval just takes longer.",
    `There is no network, there are no files but an empty /tmp, and nothing is kept between programs. A program ` +
      `cannot start processes. It has ${timeoutSeconds} s, ${memoryMib} MiB and ${maxCalls} tool calls.`,
  ].join("\n");

const noTools = (): Promise<never> =>
  Promise.reject(new Error("The program was stopped: in a workflow it has no tools. Make the call a Step."));

/** It counts as a read, as all that a program does to the world is done by calls that are gated one by one. */
export function runCodeTool(sandbox: Sandbox, caps: Caps): ProgramTool {
  return {
    ...offered(RUN_CODE, descriptionOf(caps), INPUT, "read"),
    runsPrograms: true,
    declaredEffect: "read",
    onCrash: "retry",
    interruptible: true,
    async run(input, { id, scope, signal }, link) {
      const program: Program = {
        code: (input as z.output<typeof INPUT>).code,
        tenant: scope.tenant,
        seed: id,
        startMs: link?.startMs ?? Date.now(),
        exchange: link ? (asked) => link.exchange(asked, caps.maxCalls) : noTools,
      };
      const { output, ...ending } = await sandbox.run(program, signal);
      const failure = "failure" in ending ? ending.failure : link?.divergence();
      if (failure === undefined) return { ...ending, output };
      const account = await link?.account(signal);
      const tail = output.length > OUTPUT_TAIL ? `…${output.slice(-OUTPUT_TAIL)}` : output;
      const parts = [failure, account && `Its tool calls:\n${account}`, tail && `It printed:\n${tail}`];
      throw new ProgramFailed(parts.filter(Boolean).join("\n\n"));
    },
  };
}
