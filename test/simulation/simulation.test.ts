import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import type { History } from "./history.js";
import { describeFailure, simulate } from "./simulate.js";

const SEEDS = 600;

/** A simulation that stopped reaching one of these would pass for the wrong reason. */
const SITUATIONS = Object.entries({
  runSettled: "completed failed interrupted timed_out abandoned",
  attemptEnded: "parked handed_back lost revoked throttled",
  modelCallFinished: "ok failed cancelled lost",
  toolCallFinished: "ok error rejected denied cancelled unknown",
  waitOpened: "approval question event time crash child",
  waitClosed: "approved denied answered elapsed expired cancelled",
  stepStarted: "tool agent workflow parallel branch foreach loop map sleep wait human",
  stepFinished: "completed failed skipped cancelled",
  record: "stepTimedOut stepRetried outputProduced outputRejected descendantWaiting",
  failure: "OutputInvalid CostUnknown LimitExceeded ModelRateLimited StepTimedOut ChildFailed OutcomeUnknown BadValue",
  depth: "1 2 3",
  child: "completed failed interrupted timed_out abandoned",
  refusal:
    "AlreadyDecided RunNotSuspended SuspensionExpired WaitNotFound InvalidArgument RunSettled IdempotencyConflict",
  status: "CorruptLog NewerFormat undelivered",
  fault: "crash blackout shutDown freeze cutOff breakStreams replace",
  program: "ok error unknown cancelled replayed child",
  watch: "record delta reset",
  run: "blob successor rerun warm answeredFromAbove",
}).flatMap(([group, words]) => words.split(" ").map((word) => `${group} ${word}`));

function* situationsOfProgram(facts: any[], end: any): Generator<string> {
  const own = facts.filter(({ parent, type }) => type === "callRequested" && parent === end.call);
  if (own.length === 0) return;
  yield `program ${end.outcome}`;
  if (facts.filter(({ type, call }) => type === "toolCallStarted" && call === end.call).length > 1)
    yield "program replayed";
  if (facts.some(({ kind, call }) => kind === "child" && own.some((asked) => asked.call.call === call)))
    yield "program child";
}

function* situationsIn({ runs, userCalls, faults, readers }: History): Generator<string> {
  for (const { facts, commits, admission, settlement, toolCalls, lastStatus } of runs.values()) {
    for (const fact of facts as any[]) {
      yield `${fact.type} ${fact.terminalState ?? fact.outcome ?? fact.kind ?? fact.reason}`;
      yield `record ${fact.type}`;
      if (fact.type === "toolCallFinished" && fact.name === "run_code") yield* situationsOfProgram(facts, fact);
      if (fact.failure) yield `failure ${fact.failure.code}`;
      if (fact.type === "attemptStarted" && fact.seq > 100) yield "run warm";
    }
    yield `depth ${admission.lineage.length}`;
    if (admission.lineage.length > 0) yield `child ${settlement?.terminalState}`;
    if (lastStatus instanceof Error) yield `status ${lastStatus.name}`;
    else if (lastStatus?.undelivered.length) yield "status undelivered";
    if (commits.some(({ records }) => records.some(({ blob }) => blob))) yield "run blob";
    if (!admission.input) yield "run successor";
    if (new Set(toolCalls.map(({ call }) => call)).size < toolCalls.length) yield "run rerun";
  }
  for (const { request, response, error } of userCalls) {
    yield `refusal ${error?.name}`;
    if (response && request.waitId?.startsWith(request.runId) === false) yield "run answeredFromAbove";
  }
  for (const { kind } of faults) yield `fault ${kind}`;
  for (const { events } of readers) for (const { event } of events) yield `watch ${event?.$case}`;
}

test(`the guarantees hold on ${SEEDS} seeds, which reach every situation`, { timeout: 600_000 }, async () => {
  const reached = new Set<string>();
  for (let seed = 1; seed <= SEEDS; seed++) {
    const { failure, history } = await simulate(seed);
    if (failure) expect.fail(describeFailure(seed, failure));
    for (const situation of situationsIn(history)) reached.add(situation);
  }
  expect(SITUATIONS.filter((situation) => !reached.has(situation))).toEqual([]);
});

async function replay(seed: number) {
  const trace: string[] = [];
  const { history } = await simulate(seed, (line) => trace.push(line));
  return { trace, history };
}

const logsOf = ({ runs }: History): string => JSON.stringify([...runs.values()].map(({ commits }) => commits));

test("a seed gives the same logs every time, whether or not it is traced", async () => {
  const seen = new Set<string>();
  for (let seed = 1; seed <= 40; seed++) {
    const untraced = logsOf((await simulate(seed)).history);
    const [first, second] = [await replay(seed), await replay(seed)];
    expect(logsOf(first.history), `seed ${seed}`).toBe(untraced);
    expect(second.trace, `seed ${seed}`).toEqual(first.trace);
    seen.add(untraced);
  }
  expect(seen.size).toBeGreaterThan(35);
});

test("the command replays a seed in a new process exactly as it ran in a batch", async () => {
  // A scheduler that shuts down saves a snapshot, which takes the most from outside: an id, and zlib both ways.
  const savesSnapshot = (line: string): boolean => /scheduler.* has shut down/.test(line);
  let [seed, trace] = [0, [] as string[]];
  while (!trace.some(savesSnapshot)) ({ trace } = await replay(++seed));

  const command = ["--import", "tsx", "test/simulation/main.ts", "--seed", String(seed)];
  const { stdout } = await promisify(execFile)(process.execPath, command);
  expect(stdout).toBe([...trace, `Seed ${seed} passes.`, ""].join("\n"));
});
