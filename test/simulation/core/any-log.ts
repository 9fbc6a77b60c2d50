import fc from "fast-check";
import { encodeCommit } from "../../../core/commit.js";
import { RUN_CODE } from "../../../core/program.js";
import { decide, type Command } from "../../../core/run/decide.js";
import { Draft } from "../../../core/run/draft.js";
import { isInFlight } from "../../../core/run/evolve-programs.js";
import { endingOf, owed } from "../../../core/run/owed.js";
import type { OpenCall, RunState } from "../../../core/run/state.js";
import { decideWork, type Work } from "../../../core/run/work.js";
import type { Record } from "../../../gen/runnel/v1/record.js";
import { Random } from "../machine/random.js";
import { admission, bodyOf, command, finishModel, finishTool, route, RUN, text } from "./run.js";

/** One Commit's Records, and the state after them. */
export interface Written {
  attempt: number;
  records: Record[];
  state: RunState;
}

export const encode = ({ state, attempt, records }: Written) => encodeCommit(state, Uint8Array.of(1), attempt, records);
export const recordsOf = (log: Written[]): Record[] => log.flatMap(({ records }) => records);

export function randomCommand(random: Random, state: RunState, words = "Hi."): Command {
  const wait = random.pick([...state.waits, ...state.waits, ...state.closedWaits, { seq: 1 }]);
  const answer = {
    approved: random.pick([true, true, false, undefined]),
    payload: random.pick([undefined, text(words)]),
  };
  const key = random.pick(["", "k1", "k2"]);
  return random.weighted([
    [state.waits.length > 0 ? 12 : 1, command("resume", { waitId: `${RUN}:w${wait.seq}`, ...answer })],
    [2, command("resume", { event: random.pick(["", "paid"]), payload: text(words), key })],
    [
      3,
      command("send", { message: { queue: random.pick(["steer", "followUp", "nextRun"]), message: text(words), key } }),
    ],
    [0.4, command("interrupt")],
    [2, command("tick", { liveAttempt: random.pick([0, state.attempt]) })],
    [1.5, command("loseAttempt", { attempt: state.attempt + random.int(-1, 1) })],
  ]);
}

function randomReply(random: Random, state: RunState, words: string): Work {
  const durationMs = random.int(0, 3000);
  if (state.stop && random.chance(0.7))
    return finishModel({ outcome: "cancelled", text: random.pick(["", words]), durationMs });
  if (random.chance(0.15)) {
    const retry = random.chance(0.9) ? { afterMs: 0, jitter: random.next() } : undefined;
    return finishModel({ outcome: "failed", failure: { code: "ModelUnavailable" }, durationMs }, retry);
  }
  const toolCalls = Array.from({ length: random.pick([0, 1, 1, 2, 4]) }, () => ({
    name: random.pick(["t", "t", RUN_CODE]),
    argumentsJson: JSON.stringify({ words }),
    providerId: random.pick(["", "a", "a_2"]),
    effect: random.pick(["read", "read", "write", "destructive"]),
  }));
  const finishReason = random.chance(0.9) ? "stop" : random.pick(["length", "refusal"]);
  const usage = random.chance(0.8) ? { usage: { input: 7, output: 3 }, cost: "0.1" } : {};
  return finishModel({ outcome: "ok", text: words, toolCalls, finishReason, durationMs, ...usage });
}

function randomRoute(random: Random, { call, name }: OpenCall, words: string): Work {
  if (random.chance(0.1))
    return route(call, { kind: "refused", outcome: random.pick(["rejected", "denied"]), message: words });
  return route(call, {
    approval: random.pick(["none", "none", "person", "policy"]),
    toolDigest: random.chance(0.9) ? "d1" : "d2",
    action: random.weighted([
      [name === RUN_CODE ? 1000 : 0, { kind: "run", onCrash: "retry", interruptible: true }],
      [6, { kind: "run", onCrash: random.pick(["retry", "report", "ask"]), interruptible: random.chance(0.5) }],
      [1, { kind: "question", question: words }],
      [1, { kind: "event", event: "paid" }],
      [1, { kind: "time", seconds: 1 }],
    ]),
  });
}

/** Something that an executor could do next. */
function randomWork(random: Random, state: RunState, words: string): Work {
  if (!state.held) return { kind: "startAttempt", attempt: state.attempt + 1, executor: "e" };
  if (random.chance(0.03)) return { kind: "endAttempt", reason: "handed_back" };
  if (state.modelCall) return randomReply(random, state, words);
  const outcomes = state.stop ? (["ok", "cancelled"] as const) : (["ok", "error"] as const);
  const isResting = (call: OpenCall) => !state.stop && !isInFlight(state, call) && random.chance(0.8);
  const works = [
    ...state.calls
      .filter((call) => call.stage === "running" && !isResting(call))
      .map(({ call }) => finishTool(call, random.pick(outcomes), words, random.int(0, 3000))),
    ...owed(state).map((effect): Work =>
      effect.kind === "routeCall"
        ? randomRoute(random, effect.call, words)
        : { kind: "startModelCall", model: "m", prompt: undefined },
    ),
  ];
  return random.pick(works) ?? { kind: "endAttempt", reason: "parked" };
}

/** A running program may ask for a call. Tells whether one did. */
function programAsks(random: Random, draft: Draft): boolean {
  const { calls, callCount, held } = draft.state;
  const program = random.pick(calls.filter(({ name, stage }) => name === RUN_CODE && stage === "running"));
  if (!program || !held || endingOf(draft.state) || random.chance(0.6)) return false;
  const call = {
    call: callCount + 1,
    name: "t",
    argumentsJson: "{}",
    effect: random.pick(["read", "write", "destructive"]),
  };
  draft.add(bodyOf("callRequested", { parent: program.call, call }));
  return true;
}

function write(seed: number, steps: number, wordsOf: (random: Random) => string): Written[] {
  const random = new Random(seed);
  const limits = {
    maxTurns: 6,
    maxWaitSeconds: 20,
    maxQueueSeconds: 20,
    maxRunningSeconds: 40,
    finishGraceSeconds: 10,
    maxCrashes: 3,
  };
  let nowMs = 1_000_000;
  const first = decide(
    RUN,
    undefined,
    command("admit", admission(limits, random.pick([0, 0, 30]), wordsOf(random))),
    nowMs,
  );
  const log: Written[] = [{ attempt: 0, records: first.records, state: first.state! }];
  for (let state = first.state!; steps-- > 0 && !state.settlement; state = log.at(-1)!.state) {
    // Some steps go back in time, as machines' clocks differ.
    nowMs += random.chance(0.03) ? 15_000 : random.int(-200, 1000);
    let next: Written;
    if (random.chance(0.35)) {
      const decision = decide(RUN, state, randomCommand(random, state, wordsOf(random)), nowMs);
      next = { attempt: 0, records: decision.records, state: decision.state! };
    } else {
      const draft = new Draft(state, nowMs);
      do if (!programAsks(random, draft)) decideWork(draft, randomWork(random, draft.state, wordsOf(random)));
      while (draft.state.held && random.chance(0.4));
      next = { attempt: draft.state.attempt, records: draft.records, state: draft.state };
    }
    if (next.records.length > 0) log.push(next);
  }
  return log;
}

/** A log that `decide` and `decideWork` wrote, settled or not. A failing one shrinks to its shortest prefix. */
export function anyLog(wordsOf = (random: Random) => `Words ${random.int(1, 3)}.`): fc.Arbitrary<Written[]> {
  const seeds = fc.noShrink(fc.noBias(fc.nat()));
  return fc.tuple(seeds, fc.noBias(fc.nat(80))).map(([seed, steps]) => write(seed, steps, wordsOf));
}
