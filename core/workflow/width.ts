import { FOREACH_CONCURRENCY } from "../limits.js";
import { bodiesOf } from "../spec/tree.js";
import type { Step } from "../spec/types.js";

/**
 * Steps and lists that one Run has open at once. It keeps the protocol state small, and the Commit that closes them
 * all. Each `foreach` and `parallel` shares its part of this out, so that nesting cannot multiply it.
 */
export const OPEN_STEPS_MAX = 1024;

const widths = new WeakMap<Step | Step[], number>();

/** The most that it has open at once, itself included, if each `foreach` in it goes one item at a time. */
export function leastWidthOf(node: Step | Step[]): number {
  let width = widths.get(node);
  if (width === undefined) {
    const inner = Array.isArray(node) ? node.map(leastWidthOf) : bodiesOf(node).map(leastWidthOf);
    const together = !Array.isArray(node) && node.kind === "parallel";
    width = 1 + inner.reduce((most, next) => (together ? most + next : Math.max(most, next)), 0);
    widths.set(node, width);
  }
  return width;
}

/** How many items a `foreach` with this much room works on at once. */
export function concurrencyOf(step: Step & { kind: "foreach" }, room: number): number {
  const fitting = Math.floor((room - 1) / leastWidthOf(step.steps));
  return Math.max(1, Math.min(step.concurrency ?? FOREACH_CONCURRENCY, fitting));
}

/** The room of something that `node` holds. */
export function roomWithin(node: Step | Step[], room: number, inner: Step | Step[]): number {
  if (Array.isArray(node)) return room - 1;
  if (node.kind === "foreach") return (room - 1) / concurrencyOf(node, room);
  return node.kind === "parallel" ? ((room - 1) * leastWidthOf(inner)) / (leastWidthOf(node) - 1) : room - 1;
}
