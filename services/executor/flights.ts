import assert from "node:assert";
import { CONTENT_BYTES_MAX } from "../../core/limits.js";
import type { Draft } from "../../core/run/draft.js";
import type { RunState } from "../../core/run/state.js";
import type { Work } from "../../core/run/work.js";
import type { Record } from "../../gen/runnel/v1/record.js";
import { Flight } from "./flight.js";
import { LiveReply } from "./live-reply.js";
import { callModel } from "./model-call.js";
import type { Permit } from "./permit.js";
import type { Planner } from "./planner.js";
import { ProgramLink } from "./program-link.js";
import type { RunCopy } from "./run-copy.js";
import type { Runtime } from "./runtime.js";
import { callTool } from "./tool-call.js";
import { isProgramTool } from "./tools/run-code.js";
import type { Tool } from "./tools/tool.js";

/** One Attempt's calls in flight, and the results that have not been stored yet. */
export class Flights {
  /** Of the calls in flight that are programs, by their number. */
  readonly programs = new Map<number, ProgramLink>();
  /** With each one's call, which is 0 for the model's. */
  readonly #flying = new Map<Flight, number>();
  readonly #results: Work[] = [];
  #live: LiveReply | undefined;
  #watched = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly permit: Permit,
    private readonly onResult: () => void,
  ) {}

  /** Starts the calls whose start these Records have stored. */
  launch(run: RunCopy, records: readonly Record[], planner: Planner): void {
    const { runtime } = this;
    const { state, runId } = run;
    for (const { seq, body } of records) {
      if (body?.$case === "toolCallStarted") {
        this.#live = undefined;
        const call = run.transcript.openCall(body.value.call);
        assert(call, `call ${body.value.call} is not open`);
        const { tool, input } = planner.runOf(call.call);
        this.#fly(call.call, body.value.interruptible, (flight) =>
          callTool(runtime, state, call, { tool: this.#linked(tool, run, call.call), input }, flight),
        );
      } else if (body?.$case === "modelCallStarted") {
        // A lost delta costs nothing but time: the Record makes up for it.
        const live = (this.#live = new LiveReply(
          seq,
          runtime.pacer,
          (deltas) => void runtime.log.sendDeltas({ runId, deltas }).catch(() => undefined),
        ));
        // A summary is not the agent's words.
        if (body.value.compaction) this.#live = undefined;
        else if (this.#watched) live.replay();
        this.#fly(0, true, (flight) =>
          callModel({ runtime, state, request: planner.request(), flight, live, planner }),
        );
      }
    }
  }

  /** The oldest results, as many as fit in one append. They stay here until `stored` is called. */
  nextResults(): Work[] {
    let length = 0;
    return this.#results.filter((work, index) => {
      if (work.kind === "finishToolCall") length += work.result.text.length + work.result.json.length;
      return index === 0 || length <= CONTENT_BYTES_MAX / 3;
    });
  }

  stored(count: number): void {
    this.#results.splice(0, count);
  }

  /** Whether nothing is left once `count` results have been stored. */
  isIdleAfter(count: number): boolean {
    return this.#flying.size === 0 && this.#results.length === count;
  }

  /** The same, but for programs that only wait for their own calls, which the next Attempt can run again. */
  mayEndAfter(count: number, draft: Draft, handingBack: boolean): boolean {
    let resting = 0;
    for (const link of this.programs.values()) if (handingBack ? link.isWaiting : link.restsAfter(draft)) resting++;
    return this.#flying.size === resting && this.#results.length === count;
  }

  /** Aborts what a stop or a Step's time-out has cancelled. The results still come. */
  interrupt({ stop, calls }: RunState): void {
    for (const [flight, number] of this.#flying) {
      if (flight.interruptible && (stop || calls.some(({ call, cancelled }) => cancelled && call === number)))
        flight.abort();
    }
  }

  /** Stops waiting for the calls that may be interrupted, or for all. The end of the Attempt accounts for them. */
  abandon(all: boolean): void {
    this.programs.clear();
    for (const flight of this.#flying.keys()) {
      if (all || flight.interruptible) this.#flying.delete(flight);
      if (flight.interruptible) flight.abort();
    }
  }

  replay(): void {
    this.#watched = true;
    if (this.#flying.size > 0) this.#live?.replay();
  }

  #linked(tool: Tool, run: RunCopy, call: number): Tool {
    if (!isProgramTool(tool) || run.state.admission.workflow) return tool;
    const link = new ProgramLink(run, call, this.onResult);
    this.programs.set(call, link);
    return { ...tool, run: (input, context) => tool.run(input, context, link) };
  }

  #fly(number: number, interruptible: boolean, call: (flight: Flight) => Promise<Work>): void {
    const flight = new Flight(interruptible);
    this.#flying.set(flight, number);
    void call(flight).then((result) => {
      if (!this.#flying.delete(flight)) return;
      if (number === 0) this.permit.giveBack();
      else this.programs.delete(number);
      this.#results.push(result);
      this.onResult();
    });
  }
}
