import { EFFECT_SELECTORS, needsApproval, type Effect } from "./approval.js";
import { TOOL_NAME } from "./names.js";
import type { Problems } from "./problems.js";
import { at, suggestion } from "./wording.js";

/** What one Spec of a tree says of approvals. Its selectors hold for its descendants too. */
export interface Gating {
  path: string;
  selectors: unknown[];
  selected: Set<unknown>;
  /** The tools and subagents of the Spec and of its descendants. */
  callable: Set<string>;
}

/** One place where a known tool is named. `line` is the Spec that names it, and that Spec's ancestors. */
export interface Use {
  name: string;
  path: string;
  effect: Effect | undefined;
  line: Gating[];
}

/** Refuses what looks gated and is not: a tool of undeclared effect among approvals, and a selector that names nothing. */
export function checkApprovals(
  specs: Gating[],
  uses: Use[],
  runtimeSelectors: readonly string[],
  problems: Problems,
): void {
  const runtime = new Set(runtimeSelectors);
  const inPlay =
    runtime.size > 0 ||
    specs.some(({ selectors }) => selectors.length > 0) ||
    uses.some(({ effect }) => effect === "destructive");

  for (const { name, path, effect, line } of inPlay ? uses : []) {
    const holds = (selector: string) => runtime.has(selector) || line.some(({ selected }) => selected.has(selector));
    if (effect !== undefined || needsApproval({ name, effect: "write" }, [name, ...EFFECT_SELECTORS].filter(holds)))
      continue;
    const message =
      `approvals are in use, but "${name}" declares no effect and would run without one; ` +
      "set its effect to read, write or destructive, or add it to approvalSelectors";
    problems.add(path, message);
  }

  for (const { path, selectors, callable } of specs) {
    selectors.forEach((name, index) => {
      if (typeof name !== "string" || !TOOL_NAME.test(name) || callable.has(name)) return;
      // Only the server knows the rest of its tools, so a slip in such a name would leave the real one ungated.
      const hint = callable.has(name.split("__")[0] ?? "") ? " (an MCP entry must list it in its own `tools`)" : "";
      const message = `"${name}" is not one of this Spec's tools${hint}${suggestion(name, callable, "tools")}`;
      problems.add(at(path, "approvalSelectors", index), message);
    });
  }
}
