import { addCosts, costUnitsOf, isCost, subtractCosts } from "../../core/cost.js";
import type { Row } from "./row.js";

type Rows = ReadonlyMap<string, Row>;

const selfAndAbove = (rows: Rows, row: Row): Row[] => [...row.lineage.flatMap((runId) => rows.get(runId) ?? []), row];

/** A Run's cost comes from its log and, sooner, from its executor. Whichever is ahead counts. */
export function noteCost(rows: Rows, row: Row, ownCost: string): void {
  if (!row.budget || !isCost(ownCost) || costUnitsOf(ownCost) <= costUnitsOf(row.budget.ownCost)) return;
  const added = subtractCosts(ownCost, row.budget.ownCost);
  row.budget = { ...row.budget, ownCost };
  for (const above of selfAndAbove(rows, row)) {
    above.budget &&= { ...above.budget, treeCost: addCosts(above.budget.treeCost, added) };
  }
}

/** The highest Run, from this one up, whose `maxCost` has been reached. */
export function overBudget(rows: Rows, row: Row): Row | undefined {
  return selfAndAbove(rows, row).find(
    ({ budget }) => budget?.maxCost && costUnitsOf(budget.treeCost) >= costUnitsOf(budget.maxCost),
  );
}
