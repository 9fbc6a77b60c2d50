import type { Policy, Verdict } from "../../../services/executor/policy.js";
import type { World } from "../world.js";
import { durationMs, invocationIn, work } from "./invocation.js";
import { callNumberOf } from "./tools.js";

export const POLICY_DOWN = new Error("The policy is down.");

const ON_RUNS = [
  [30, "allow"],
  [1, "deny"],
] as const;
const ON_CALLS = [
  [6, "allow"],
  [1, "deny"],
  [2, "ask"],
  [2, "approve"],
] as const;

/** Every executor's policy gives the same verdict on the same call, at once, slowly or not at all. */
export function policyOf(world: World): Policy {
  const { random, history } = world;

  function rule(runId: string, call: number, verdicts: readonly (readonly [number, Verdict])[]): any {
    const run = history.run(runId);
    const verdict = run.verdicts.get(call) ?? random.weighted(verdicts);
    run.verdicts.set(call, verdict);
    if (random.chance(0.02)) throw POLICY_DOWN;
    if (random.chance(0.5)) return verdict;
    const invocation = invocationIn(world, run);
    run.policyCalls.push(invocation);
    return work(world, durationMs(world), undefined).then(() => {
      invocation.endMs = world.loop.nowMs;
      world.onMoment(run);
      return verdict;
    });
  }

  return {
    checkRun: ({ runId }) => rule(runId, 0, ON_RUNS),
    checkCall: ({ runId, call }) => rule(runId, callNumberOf(call.id), ON_CALLS),
  };
}
