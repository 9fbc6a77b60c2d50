import type { CallRequested } from "../../gen/runnel/v1/record.js";
import { RUN_CODE } from "../program.js";
import { must } from "./illegal.js";
import { endingOf } from "./owed.js";
import { newCall, type OpenCall, type RunState } from "./state.js";

/** A program's call joins the Run's open calls, and from there on is treated as any other. */
export function requestProgramCall(state: RunState, { parent, step, call }: CallRequested): void {
  const program = state.calls.find((open) => open.call === parent);
  must(state.held, "no Attempt holds the Run");
  must(!endingOf(state), "the Run is ending");
  must(program?.name === RUN_CODE && program.stage === "running", "call % is not a running program", parent);
  must(step === 0 && program.step === 0 && program.parent === 0, "only a model's program can make calls");
  must(call?.call === ++state.callCount, "its call is out of order");
  state.calls = [...state.calls, { ...newCall(state, call), parent }];
}

export const callsOfProgram = ({ calls }: RunState, program: number): OpenCall[] =>
  calls.filter(({ parent }) => parent === program);

/** A program that waits for calls of its own can be given up, as running it again brings it back to the same place. */
export const isInFlight = (state: RunState, { call, stage, onCrash }: OpenCall): boolean =>
  stage === "running" && !(onCrash === "retry" && state.calls.some(({ parent }) => parent === call));

/** However a program ends, nothing that it asked for starts afterwards. */
export function cancelCallsOf(state: RunState, program: number): void {
  state.calls = state.calls.map((open) => (open.parent === program ? { ...open, cancelled: true } : open));
}
