import assert from "node:assert";
import { Prompt, type Record, type Scope } from "../../gen/runnel/v1/record.js";
import { ModelCallReport, ToolCallReport, type RunReport } from "../../gen/runnel/v1/view.js";
import { addSpending, totalCostOf, type Spending } from "../cost.js";
import { admitted, evolve } from "../run/evolve.js";
import { callsIn } from "../transcript.js";
import { LatencyFold } from "./latency.js";
import { callViewOf, outputOf } from "./messages.js";
import { identityOf } from "./status.js";
import { stepsOf } from "./steps.js";
import { isoTime } from "./time.js";
import { waitsOf } from "./waits.js";

export const priced = (spending: Spending) => ({ ...spending, cost: totalCostOf(spending) });

/** Its totals take in the children that have settled. The caller adds those that have not. */
export function reportOf(runId: string, scope: Scope, records: readonly Record[]): RunReport {
  const [first, ...rest] = records;
  assert(first?.body?.$case === "runAdmitted", `the log of Run ${runId} has no admission`);
  let state = admitted(runId, scope, first);
  const latency = new LatencyFold();
  let prompt = Prompt.create();
  let stoppedBy: string | undefined;
  for (const record of rest) {
    latency.add(state, record);
    state = evolve(state, record);
    if (record.body?.$case === "modelCallStarted") prompt = record.body.value.prompt ?? prompt;
    if (record.body?.$case === "stopRequested")
      stoppedBy = record.body.value.by || record.body.value.principal || undefined;
  }

  const toolCalls = toolCallsOf(runId, records);
  return {
    ...identityOf(state),
    stoppedBy,
    input: first.body.value.input,
    systemPrompt: prompt.system,
    tools: prompt.tools,
    historyRuns: prompt.historyRuns,
    historyCut: prompt.historyCut,
    modelCalls: modelCallsOf(records),
    steps: stepsOf(records),
    children: [],
    output: outputOf(records),
    own: state.spent,
    toolCalls,
    waits: waitsOf(runId, records),
    totals: {
      ...priced(addSpending(state.spent, state.spentBelow)),
      toolCalls: toolCalls.length,
      latency: latency.result(),
    },
    settleTime: state.settlement && isoTime(state.timeMs),
  };
}

function modelCallsOf(records: readonly Record[]): ModelCallReport[] {
  const calls: ModelCallReport[] = [];
  for (const { timeMs, body } of records) {
    if (body?.$case === "modelCallStarted") {
      const { turn, model, compaction, memory } = body.value;
      const startTime = isoTime(timeMs);
      calls.push(ModelCallReport.create({ turn, model, compaction, memory: memory || undefined, startTime }));
    } else if (body?.$case === "modelCallFinished") {
      const { startTime, memory } = calls.pop() ?? {};
      calls.push(ModelCallReport.create({ ...body.value, startTime, memory }));
    }
  }
  return calls;
}

function toolCallsOf(runId: string, records: readonly Record[]): ToolCallReport[] {
  const calls = new Map<number, ToolCallReport>();
  const paths = new Map<number, string>();
  for (const record of records) {
    const { timeMs, body } = record;
    const parent = body?.$case === "callRequested" ? calls.get(body.value.parent) : undefined;
    const turn = body?.$case === "modelCallFinished" ? body.value.turn : (parent?.turn ?? 0);
    const stepPath = body?.$case === "callRequested" ? paths.get(body.value.step) : undefined;
    for (const call of callsIn(record))
      calls.set(call.call, ToolCallReport.create({ ...callViewOf(runId, call), turn, stepPath, parentId: parent?.id }));
    if (body?.$case === "stepStarted") paths.set(body.value.step, body.value.path);
    else if (body?.$case === "waitOpened" && body.value.childRunId) {
      Object.assign(calls.get(body.value.call) ?? {}, {
        childRunId: body.value.childRunId,
        starts: 1,
        startTime: isoTime(timeMs),
      });
    } else if (body?.$case === "toolCallLost" && body.value.unsent) {
      const call = calls.get(body.value.call);
      if (call && --call.starts === 0) call.startTime = undefined;
    } else if (body?.$case === "toolCallStarted" || body?.$case === "toolCallFinished") {
      const call = calls.get(body.value.call);
      assert(call, `call ${body.value.call} of Run ${runId} was never asked for`);
      if (body.$case === "toolCallStarted") {
        call.starts++;
        call.startTime ??= isoTime(timeMs);
      } else {
        const { outcome, result, notice, durationMs } = body.value;
        Object.assign(call, { outcome, result, notice: notice || undefined, durationMs });
      }
    }
  }
  return [...calls.values()];
}
