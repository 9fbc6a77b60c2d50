import type { CHECKS } from "./check.js";
import type { Evidence } from "./evidence.js";

type Plant = [what: string, foundBy: keyof typeof CHECKS, plant: (evidence: Evidence) => unknown];

const LOST = "no acknowledged write is lost";
const TWICE = "no unsafe tool ran twice";
const UNRECORDED = "every effect was recorded and approved first";
const GAP = "no log or stream has a gap";
const ROWS = "the read models equal the fold";

const firstLog = ({ logs, told }: Evidence) => logs[told.dispatches[0].runId];
const aWrite = ({ effects }: Evidence) => effects.find(({ name }) => name === "write")!;

function drop({ logs }: Evidence, type: string): void {
  for (const log of Object.values(logs)) log.facts = log.facts.filter((fact) => fact.type !== type);
}

/** What a broken deployment would leave behind, done to the evidence of a real run. */
export const PLANTS: Plant[] = [
  ["a lost dispatch", LOST, ({ logs, told }) => delete logs[told.dispatches[0].runId]],
  ["a lost decision", LOST, (evidence) => drop(evidence, "wait_closed")],
  ["a lost message", LOST, (evidence) => drop(evidence, "message_queued")],
  ["a lost stop", LOST, ({ told }) => told.interrupts.push({ runId: told.answers[0].runId, timeMs: 0 })],
  ["a Commit that only one node has", LOST, ({ copies }) => (copies[1] = Math.max(...copies) + 1)],
  ["a write made twice", TWICE, (evidence) => evidence.effects.push(aWrite(evidence))],
  ["a Run admitted twice", TWICE, (evidence) => (evidence.logs.twin = firstLog(evidence))],
  ["a call made before its Record", UNRECORDED, (evidence) => drop(evidence, "tool_call_started")],
  ["a refund that nobody approved", UNRECORDED, ({ told }) => (told.decisions = [])],
  ["a result for a call that was never made", UNRECORDED, (evidence) => (evidence.effects = [])],
  ["a gap in a log", GAP, (evidence) => firstLog(evidence).facts.splice(1, 1)],
  ["a Record that a reader missed", GAP, ({ told }) => Object.values(told.streams)[0].splice(1, 1)],
  ["a Run that never settled", "every Run settled", (evidence) => firstLog(evidence).facts.pop()],
  ["a call with no result", "every Run settled", (evidence) => drop(evidence, "tool_call_finished")],
  ["an error in a service", "no service logged a fault of its own", ({ output }) => output.push("TypeError")],
  ["a missing row", ROWS, ({ rows }) => rows.pop()],
  ["a Commit counted twice", ROWS, ({ rows }) => (rows[0].usage!.input += 10)],
];
