import type { Json } from "../../../core/json.js";
import type { Answer, Asked } from "../../../core/program.js";

export interface Program {
  code: string;
  tenant: string;
  /** Its randomness and its clock, which are the same each time that it is run. */
  seed: string;
  startMs: number;
  /**
   * The program can do nothing until one of its calls ends. It asks for these further calls, and is given one
   * result. A rejection stops it, with that error's message as the cause.
   */
  exchange(asked: Asked[]): Promise<Answer>;
}

/** `output` is what it printed. */
export type Ending = { output: string } & ({ result: Json } | { failure: string });

/** Where programs run. */
export interface Sandbox {
  /** Resolves once nothing is left of the program, also if `signal` has stopped it. */
  run(program: Program, signal: AbortSignal): Promise<Ending>;
}
