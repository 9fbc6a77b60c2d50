import { textOf } from "../../../core/content.js";
import { digestOf } from "../../../core/ids.js";
import type { Asked } from "../../../core/program.js";
import { sandboxSchema } from "../../../services/executor/sandbox/options.js";
import type { Ending, Program } from "../../../services/executor/sandbox/sandbox.js";
import { runCodeTool, type ProgramTool } from "../../../services/executor/tools/run-code.js";
import type { World } from "../world.js";
import { work } from "./invocation.js";

/** A program's code. It asks for one batch at first, and for the next with each result. */
interface Plan {
  batches: { name: string; input: object }[][];
  /** Whether a call that goes wrong makes it throw. */
  throws: boolean;
}

export function codeOf({ random }: World, callOf: () => { name: string; input: object }): string {
  const batch = () => Array.from({ length: random.pick([1, 1, 2, 3]) }, callOf);
  const plan: Plan = { batches: Array.from({ length: random.int(0, 3) }, batch), throws: random.chance(0.5) };
  return JSON.stringify(plan);
}

/** What a program has been told so far. Each call and its own result carry it, so a replay that differs shows. */
export const toldAfter = (told: string, index: number, outcome: string, text: string): string =>
  digestOf(told, String(index), outcome, text);

async function run(world: World, program: Program, signal: AbortSignal): Promise<Ending> {
  const { batches, throws }: Plan = JSON.parse(program.code);
  const aborted = work(world, Infinity, signal);
  aborted.catch(() => {});
  let told = "";
  try {
    for (let open = 0; ; open--) {
      await Promise.race([aborted, work(world, world.random.spread(0.1, 20), undefined)]);
      if (world.random.chance(0.02)) throw new Error("It passed a cap.");
      const asked = (batches.shift() ?? []).map(({ name, input }): Asked => ({
        name,
        argumentsJson: JSON.stringify({ ...input, told }),
      }));
      if ((open += asked.length) === 0) return { result: told, output: "" };
      const { index, outcome, result } = (await Promise.race([program.exchange(asked), aborted]))!;
      if (throws && outcome !== "ok") throw new Error("It threw.");
      told = toldAfter(told, index, outcome, textOf(result));
    }
  } catch (error) {
    return { failure: (error as Error).message, output: "" };
  }
}

let running: (program: Program, signal: AbortSignal) => Promise<Ending>;
/** Defined once, as that takes longer than a simulation. */
const RUN_CODE_TOOL = runCodeTool({ run: (program, signal) => running(program, signal) }, sandboxSchema.parse(true)!);

/** The real tool, with no process behind it. */
export function programToolOf(world: World): ProgramTool {
  running = (program, signal) => run(world, program, signal);
  return RUN_CODE_TOOL;
}
