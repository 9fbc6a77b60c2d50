// Imports nothing of Runnel's, so that a fault in the fold cannot hide itself.
import { isDeepStrictEqual } from "node:util";
import type { Evidence, Fact } from "./evidence.js";

type Check = (evidence: Evidence) => Iterable<string>;

const SAFE_TO_REPEAT = ["read", "retry_write"];

/** What a service rightly reports while something that it needs is away. */
const OUTAGE = /Unavailable|some spans are unsent/;

const factsOf = ({ logs }: Evidence, runId: string): Fact[] => logs[runId]?.facts ?? [];
const ofType = (facts: Fact[], type: string): Fact[] => facts.filter((fact) => fact.type === type);

/** An id such as `<run>:w7`: the Run's facts, and the number. */
function locate(evidence: Evidence, id: string): [Fact[], number] {
  return [factsOf(evidence, id.slice(0, 36)), Number(/\d+$/.exec(id)![0])];
}

function countBy<Item>(items: Item[], keyOf: (item: Item) => string): Map<string, number> {
  const counts = new Map<string, number>();
  for (const item of items) counts.set(keyOf(item), (counts.get(keyOf(item)) ?? 0) + 1);
  return counts;
}

function* lostWrites(evidence: Evidence) {
  const { told, copies } = evidence;
  for (const { order, runId } of told.dispatches)
    if (factsOf(evidence, runId)[0]?.input?.text !== order) yield `The dispatch of ${order} is not in Run ${runId}.`;
  for (const { waitId, approved } of told.decisions) {
    const [facts, seq] = locate(evidence, waitId);
    const closed = ofType(facts, "wait_closed").find(({ wait }) => wait === seq);
    if (closed?.outcome !== (approved ? "approved" : "denied")) yield `The decision on ${waitId} is not in its log.`;
  }
  for (const { entryId, text } of told.messages) {
    const [facts, seq] = locate(evidence, entryId);
    const queued = ofType(facts, "message_queued").filter(({ message }) => message.text === text);
    if (queued.length !== 1 || queued[0].seq !== seq) yield `The message ${entryId} is not in its log once.`;
  }
  for (const { runId, timeMs } of told.interrupts) {
    // It is acknowledged, and stores nothing, if the Run had settled by then.
    const isOver = (fact: Fact) =>
      fact.type === "stop_requested" || (fact.type === "run_settled" && fact.timeMs <= timeMs);
    if (!factsOf(evidence, runId).some(isOver)) yield `The stop of ${runId} is not in its log.`;
  }
  for (const { runId, text } of told.answers)
    if (ofType(factsOf(evidence, runId), "model_call_finished").at(-1)?.text !== text)
      yield `The answer of ${runId} is not in its log.`;
  // A write is acknowledged once two have it. The third can take minutes to catch up.
  const [, middle, most] = copies.toSorted((a, b) => a - b);
  if (middle < most) yield `The NATS nodes hold ${copies.join(", ")} Commits.`;
}

function* repeatedEffects(evidence: Evidence) {
  const unsafe = evidence.effects.filter(({ name }) => !SAFE_TO_REPEAT.includes(name));
  for (const [what, count] of countBy(unsafe, ({ order, step }) => `${step} of ${order}`))
    if (count > 1) yield `The ${what} ran ${count} times.`;
  const inputs = Object.values(evidence.logs).flatMap(({ facts: [first] }) => (first.lineage?.length ? [] : [first]));
  for (const [order, count] of countBy(inputs, ({ input }) => input?.text ?? ""))
    if (order.startsWith("order") && count > 1) yield `${order} was admitted ${count} times.`;
}

function* unrecordedEffects(evidence: Evidence) {
  const counts = countBy(evidence.effects, ({ id }) => id);
  const approved = new Set(evidence.told.decisions.filter(({ approved }) => approved).map(({ waitId }) => waitId));
  for (const { id, name } of evidence.effects) {
    const [facts, number] = locate(evidence, id);
    const own = facts.filter(({ call }) => call === number);
    if (ofType(own, "tool_call_started").length < counts.get(id)!) yield `Call ${id} ran with no Record of its start.`;
    const asked = ofType(own, "wait_opened").some(({ seq }) => approved.has(`${id.slice(0, 36)}:w${seq}`));
    if (name === "destructive" && !asked) yield `Call ${id} ran with no approval.`;
  }
  for (const [runId, { facts }] of Object.entries(evidence.logs)) {
    for (const { call, outcome } of ofType(facts, "tool_call_finished")) {
      const started = ofType(facts, "tool_call_started").some((fact) => fact.call === call);
      if (started && outcome === "ok" && !counts.has(`${runId}:${call}`))
        yield `Call ${runId}:${call} is ok, and never ran.`;
    }
  }
}

function* gaps(evidence: Evidence) {
  for (const [runId, { facts }] of Object.entries(evidence.logs))
    if (facts.some(({ seq }, index) => seq !== index + 1)) yield `The log of ${runId} has a gap or a repeat.`;
  for (const [runId, seen] of Object.entries(evidence.told.streams)) {
    const stored = factsOf(evidence, runId).map(({ seq, type }) => [seq, type]);
    if (!isDeepStrictEqual(seen, stored)) yield `The stream of ${runId} was not its log.`;
  }
}

function* unsettledRuns(evidence: Evidence) {
  for (const [runId, { facts }] of Object.entries(evidence.logs)) {
    if (ofType(facts, "run_settled").length !== 1 || facts.at(-1)!.type !== "run_settled")
      yield `Run ${runId} has not settled once, at its end.`;
    const finished = new Set(ofType(facts, "tool_call_finished").map(({ call }) => call));
    if (ofType(facts, "tool_call_started").some(({ call }) => !finished.has(call)))
      yield `Run ${runId} has a call with no result.`;
    for (const { childRunId } of ofType(facts, "wait_opened"))
      if (childRunId && !evidence.logs[childRunId]) yield `The child ${childRunId} of ${runId} was never admitted.`;
  }
}

function* wrongRows({ logs, rows }: Evidence) {
  const byRun = new Map(rows.map((row) => [row.runId, row]));
  if (rows.length !== Object.keys(logs).length)
    yield `There are ${rows.length} rows for ${Object.keys(logs).length} Runs.`;
  const millionths = (cost: unknown) => Math.round(Number(cost) * 1e6);
  for (const [runId, { tenant, facts }] of Object.entries(logs)) {
    const calls = ofType(facts, "model_call_finished");
    const sum = (of: (call: Fact) => number | undefined) => calls.reduce((total, call) => total + (of(call) ?? 0), 0);
    const folded = {
      tenant,
      specName: facts[0].specName,
      parentRunId: facts[0].lineage?.at(-1) ?? null,
      terminalState: ofType(facts, "run_settled")[0]?.terminalState ?? null,
      turns: Math.max(0, ...ofType(facts, "model_call_started").map(({ turn }) => turn)),
      tokens: [sum(({ usage }) => usage?.input), sum(({ usage }) => usage?.output)],
      cost: calls.every(({ cost }) => cost !== undefined) ? sum(({ cost }) => millionths(cost)) : null,
    };
    const row = byRun.get(runId);
    const listed = row && {
      tenant: row.scope!.tenant,
      specName: row.specName,
      parentRunId: row.parentRunId,
      terminalState: row.terminalState,
      turns: row.turns,
      tokens: [row.usage!.input, row.usage!.output],
      cost: row.cost === null ? null : millionths(row.cost),
    };
    if (!isDeepStrictEqual(listed, folded))
      yield `The row of ${runId} is ${JSON.stringify(listed)}, and its log says ${JSON.stringify(folded)}.`;
  }
}

/** A fault that one replica met may have been made good by another, and would show nowhere else. */
function* complaints({ output }: Evidence) {
  for (const line of output) {
    if (/^(--- |The \w+ service is serving on |$)/.test(line)) continue;
    const isBad = !line.startsWith("{") || /"level":(50|60|"error"|"fatal")/.test(line);
    if (isBad && !OUTAGE.test(line)) yield line.slice(0, 400);
  }
}

export const CHECKS = {
  "no acknowledged write is lost": lostWrites,
  "no unsafe tool ran twice": repeatedEffects,
  "every effect was recorded and approved first": unrecordedEffects,
  "no log or stream has a gap": gaps,
  "every Run settled": unsettledRuns,
  "the read models equal the fold": wrongRows,
  "no user met an error": ({ told }) => told.errors,
  "no service logged a fault of its own": complaints,
} satisfies Record<string, Check>;

/** By check, what it found. Empty if all is well. */
export function check(evidence: Evidence): Record<string, string[]> {
  const found = Object.entries(CHECKS).map(([name, run]) => [name, [...run(evidence)]] as const);
  return Object.fromEntries(found.filter(([, problems]) => problems.length > 0));
}

/** What the faults cost, which the guarantees allow. */
export function tally({ logs, effects }: Evidence) {
  const facts = Object.values(logs).flatMap((log) => log.facts);
  const ends = countBy(ofType(facts, "run_settled"), ({ terminalState, failure }) => failure?.code ?? terminalState);
  return {
    runs: Object.keys(logs).length,
    ends: Object.fromEntries(ends),
    toolCalls: effects.length,
    lostAttempts: ofType(facts, "attempt_ended").filter(({ reason }) => reason === "lost").length,
    unknownOutcomes: ofType(facts, "tool_call_finished").filter(({ outcome }) => outcome === "unknown").length,
  };
}
