import type { ToolCallFinished } from "../../gen/runnel/v1/record.js";
import type { Guards } from "./state.js";

/** Twice can be a fair second try. */
const STRIKES = 3;
/** Enough to notice a cycle of five calls. */
const REMEMBERED = 16;

type Result = Pick<ToolCallFinished, "name" | "outcome" | "digest">;

const failed = ({ outcome }: Result): boolean => outcome === "error" || outcome === "rejected" || outcome === "unknown";

/** A denial or a cancellation says nothing about the tool, so it counts for nothing. */
export function guardsAfter(guards: Guards, result: Result): Guards {
  if (result.outcome !== "ok" && !failed(result)) return guards;
  const count = (guards.failing.find(({ name }) => name === result.name)?.count ?? 0) + 1;
  const others = guards.failing.filter(({ name }) => name !== result.name);
  return {
    recent: result.digest ? [...guards.recent.slice(1 - REMEMBERED), result.digest] : guards.recent,
    failing: failed(result) ? [...others.slice(1 - REMEMBERED), { name: result.name, count }] : others,
  };
}

/** What the model is told along with this result, if it is going round in circles. */
export function noticeFor(guards: Guards, result: Result): string {
  const failures = failed(result) ? (guards.failing.find(({ name }) => name === result.name)?.count ?? 0) + 1 : 0;
  if (failures >= STRIKES) {
    return `${result.name} has failed ${failures} times in a row. Stop calling it: try another way, or say what went wrong.`;
  }
  const repeats = guards.recent.reduce((count, digest) => count + Number(digest === result.digest), 1);
  if (repeats >= STRIKES) {
    return `You have made this exact call ${repeats} times and got the same result. Stop repeating it, and use what you have.`;
  }
  return "";
}
