import type { Problem } from "../errors.js";
import { DEFAULT_LIMITS } from "../limits.js";
import { leastWidthOf, OPEN_STEPS_MAX } from "../workflow/width.js";
import { specsIn, stepsIn } from "./tree.js";
import type { Spec, Workflow } from "./types.js";

function problemsIn({ name, steps, limits }: Workflow): string[] {
  const { maxWaitSeconds } = { ...DEFAULT_LIMITS, ...limits };
  const problems = stepsIn(steps).flatMap((step) => {
    const seconds =
      step.kind === "sleep" ? step.seconds : step.kind === "human" || step.kind === "wait" ? step.timeoutSeconds : 0;
    if (typeof seconds !== "number" || seconds <= maxWaitSeconds) return [];
    return `Step ${step.id} of ${name} would wait ${seconds} s, but a Wait lasts at most ${maxWaitSeconds} s; raise limits.maxWaitSeconds`;
  });
  if (leastWidthOf(steps) <= OPEN_STEPS_MAX) return problems;
  return [
    ...problems,
    `the parallel branches of ${name} would have over ${OPEN_STEPS_MAX} Steps and lists open at once; use foreach`,
  ];
}

/** What a well-formed Spec asks for that its limits would not let a Run do. */
export function limitProblemsOf(spec: Spec): Problem[] {
  return specsIn(spec).flatMap((each) =>
    each.kind === "workflow"
      ? problemsIn(each).map((message) => ({ path: each === spec ? "steps" : "", message }))
      : [],
  );
}
