import type { RunHistory } from "../history.js";

export class Violation extends Error {}

export function ensure(condition: unknown, run: RunHistory | undefined, otherwise: string): asserts condition {
  if (!condition) throw new Violation(run ? `${run.label}: ${otherwise}` : otherwise);
}

export const hasRepeats = (items: readonly unknown[]): boolean => new Set(items).size < items.length;
