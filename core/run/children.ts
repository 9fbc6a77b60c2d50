import type { ReportChild } from "../../gen/runnel/internal/v1/log.js";
import { WaitClosed, type Content, type Record, type ToolOutcome } from "../../gen/runnel/v1/record.js";
import { textContent } from "../content.js";
import { addSpending, noSpending } from "../cost.js";
import type { Draft } from "./draft.js";
import { resultOf } from "./owed.js";
import type { OpenWait, RunState } from "./state.js";
import { callOf } from "./tool-path.js";

/** The children that must be told to stop. */
export function unwantedChildren(state: RunState): OpenWait[] {
  return state.waits.filter(({ kind, call }) => kind === "child" && (state.stop || callOf(state, call).cancelled));
}

function outputIn(record: Record | undefined): Content | undefined {
  const body = record?.body;
  if (body?.$case === "outputProduced") return body.value.output;
  return body?.$case === "modelCallFinished" ? textContent(body.value.text) : undefined;
}

const OUTCOMES: Partial<globalThis.Record<string, ToolOutcome>> = {
  OutcomeUnknown: "unknown",
  Denied: "denied",
  PolicyDenied: "denied",
};

const IN_DOUBT = "One of its calls may or may not have taken effect. Check before you repeat it.";

/** What a settled child tells its parent. `output` is its Record at `outputSeq`. */
export function childReportOf(child: RunState, output: Record | undefined): ReportChild {
  const { runId: childRunId, settlement, waitedMs, unrepeatable } = child;
  const report = {
    childRunId,
    spending: addSpending(child.spent, child.spentBelow),
    waitedMs,
    unrepeatable,
    settlement,
  };
  if (settlement?.terminalState === "completed") return { ...report, outcome: "ok", result: outputIn(output) };
  const why = settlement?.failure?.message ?? settlement?.reason;
  const text = `${child.admission.specName} ended as ${settlement?.terminalState}${why ? `: ${why}` : "."}`;
  // However it ended, a new child would begin again and repeat the write.
  if (child.inDoubt) return { ...report, outcome: "unknown", result: textContent(`${text}\n${IN_DOUBT}`) };
  return { ...report, outcome: OUTCOMES[settlement?.failure?.code ?? ""] ?? "error", result: textContent(text) };
}

/** Nobody can tell what such a child did or cost. */
export function corruptChildReportOf(childRunId: string, message: string): ReportChild {
  const spending = { ...noSpending(), callsWithoutUsage: 1, callsWithoutCost: 1 };
  return {
    childRunId,
    outcome: "unknown",
    result: textContent(`The child failed. ${message}`),
    spending,
    waitedMs: 0,
    unrepeatable: true,
    settlement: undefined,
  };
}

/** A repeat finds no open Wait, and changes nothing. */
export function reportChild(draft: Draft, report: ReportChild): void {
  const { childRunId, outcome, result, spending, waitedMs, settlement } = report;
  const wait = draft.state.waits.find((open) => open.childRunId === childRunId);
  if (!wait) return;
  const call = callOf(draft.state, wait.call);
  // A Step's own time-out also interrupts its child, and that is no word against trying again.
  const stopped =
    settlement?.terminalState === "abandoned" || (settlement?.terminalState === "interrupted" && !call.cancelled);
  const unrepeatable = report.unrepeatable || stopped;
  draft.add({
    $case: "waitClosed",
    value: WaitClosed.create({ wait: wait.seq, outcome: "answered", spending, waitedMs, unrepeatable }),
  });
  draft.add(resultOf(draft.state, call, outcome, result ?? textContent("")));
  // Going on would spend more that the budget cannot count.
  if (settlement?.failure?.code === "CostUnknown" && draft.state.admission.budgeted) draft.fail(settlement.failure);
}
