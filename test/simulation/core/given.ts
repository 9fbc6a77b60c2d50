import { expect } from "vitest";
import { decide, type Command } from "../../../core/run/decide.js";
import { Draft } from "../../../core/run/draft.js";
import type { Body, RunState } from "../../../core/run/state.js";
import { decideWork, type Work } from "../../../core/run/work.js";
import { Record } from "../../../gen/runnel/v1/record.js";
import { admission, bodyOf, RUN, SCOPE } from "./run.js";

export const attemptStarted = (attempt = 1) => bodyOf("attemptStarted", { attempt, executor: "e" });
export const attemptEnded = (reason: string, attempt = 1) => bodyOf("attemptEnded", { attempt, reason });
export const modelStarted = (turn = 1) => bodyOf("modelCallStarted", { turn, model: "m" });
export const modelFinished = (fields: object) => bodyOf("modelCallFinished", { turn: 1, model: "m", ...fields });
export const toolStarted = (call: number, fields: object = {}) =>
  bodyOf("toolCallStarted", { call, name: `t${call}`, onCrash: "report", ...fields });
export const toolFinished = (call: number, outcome: string, text: string, fields: object = {}) =>
  bodyOf("toolCallFinished", { call, name: `t${call}`, outcome, result: { text }, ...fields });
export const waitOpened = (kind: string, call: number, fields: object = {}) =>
  bodyOf("waitOpened", { kind, call, untilTimeMs: 60_000, ...fields });
export const waitClosed = (wait: number, outcome: string, fields: object = {}) =>
  bodyOf("waitClosed", { wait, outcome, ...fields });
export const queued = (queue: string, fields: object = {}) =>
  bodyOf("messageQueued", { queue, message: { text: "Hi." }, ...fields });
export const stopped = (terminalState: string, fields: object = {}) =>
  bodyOf("stopRequested", { terminalState, ...fields });
export const settled = (terminalState: string, fields: object = {}) =>
  bodyOf("runSettled", { terminalState, ...fields });

/** Records 2 and 3: an executor has called the model. */
export const thinking = [attemptStarted(), modelStarted()];

/** Records 2 to 4: the model has asked for calls with these effects, of the tools t1, t2 and so on. */
export function asked(...effects: string[]): Body[] {
  const toolCalls = effects.map((effect, index) => ({
    call: index + 1,
    name: `t${index + 1}`,
    argumentsJson: "{}",
    effect,
  }));
  return [...thinking, modelFinished({ outcome: "ok", finishReason: "stop", toolCalls })];
}

/** A Run admitted at time 0, whose Waits expire after a minute. Its Records are numbered from 2. */
export const given = (...bodies: Body[]) => givenRun({}, ...bodies);

export function givenRun({ deadlineSeconds = 0, ...limits }: { [limit: string]: number }, ...bodies: Body[]) {
  const admit = admission({ maxWaitSeconds: 60, ...limits }, deadlineSeconds);
  return new Given(Draft.admitting(RUN, SCOPE, admit.admission!, 0).state, 0).and(...bodies);
}

class Given {
  constructor(
    readonly state: RunState,
    private readonly nowMs: number,
  ) {}

  /** What follows happens at this time. */
  at(nowMs: number): Given {
    return new Given(this.state, nowMs);
  }

  and(...bodies: Body[]): Given {
    const draft = new Draft(this.state, this.nowMs);
    for (const body of bodies) draft.add(body);
    return new Given(draft.state, this.nowMs);
  }

  when(command: Command) {
    return this.#outcome(decide(RUN, this.state, command, this.nowMs));
  }

  whenExecutor(...works: Work[]) {
    const draft = new Draft(this.state, this.nowMs);
    for (const work of works) decideWork(draft, work);
    return this.#outcome(draft);
  }

  #outcome({
    records,
    state,
    refusal,
    entry,
  }: {
    records: Record[];
    state?: RunState;
    refusal?: Error;
    entry?: number;
  }) {
    const then = (error: string | undefined, bodies: Body[]) => {
      expect(refusal?.name).toBe(error);
      const due = bodies.map((body, index) => ({ seq: this.state.headSeq + 1 + index, timeMs: this.nowMs, body }));
      expect(records.map(Record.fromPartial)).toEqual(due);
      return Object.assign(new Given(state!, this.nowMs), { entry });
    };
    return {
      /** Exactly these Records, whole and in order. Gives the Run after them. */
      thenWrites: (...bodies: Body[]) => then(undefined, bodies),
      thenRefuses: (error: string, ...bodies: Body[]) => then(error, bodies),
    };
  }
}
