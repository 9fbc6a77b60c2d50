import type { World } from "../world.js";
import { ensure } from "./check.js";

/** A Run takes up no executor until every earlier Run of its Thread has settled. */
export function threadOrder({ history }: World): void {
  for (const run of history.runs.values()) {
    for (const { plant, settlement, label } of history.ancestorsOf(run)) {
      const inTurn = plant || (settlement?.storedMs ?? Infinity) <= run.grantedMs;
      ensure(inTurn, run, `it was granted to an executor before ${label} had settled`);
    }
  }
}
