import assert from "node:assert";
import { Prompt, type Record, type Scope } from "../../gen/runnel/v1/record.js";
import { ModelCallReport, ToolCallReport, type RunReport } from "../../gen/runnel/v1/view.js";
import { noSpending, spend, totalCostOf } from "../cost.js";
import { admitted, evolve } from "../run/evolve.js";
import { LatencyFold } from "./latency.js";
import { callViewOf } from "./messages.js";
import { identityOf } from "./status.js";
import { isoTime } from "./time.js";
import { waitsOf } from "./waits.js";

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

  const modelCalls = modelCallsOf(records);
  const toolCalls = toolCallsOf(runId, records);
  const spending = noSpending();
  for (const call of modelCalls) if (call.outcome) spend(spending, call);
  return {
    ...identityOf(state),
    stoppedBy,
    input: first.body.value.input,
    systemPrompt: prompt.system,
    tools: prompt.tools,
    historyRuns: prompt.historyRuns,
    historyCut: prompt.historyCut,
    modelCalls,
    toolCalls,
    waits: waitsOf(runId, records),
    totals: { ...spending, cost: totalCostOf(spending), toolCalls: toolCalls.length, latency: latency.result() },
    settleTime: state.settlement && isoTime(state.timeMs),
  };
}

function modelCallsOf(records: readonly Record[]): ModelCallReport[] {
  const calls: ModelCallReport[] = [];
  for (const { timeMs, body } of records) {
    if (body?.$case === "modelCallStarted") {
      calls.push(
        ModelCallReport.create({ turn: body.value.turn, model: body.value.model, startTime: isoTime(timeMs) }),
      );
    } else if (body?.$case === "modelCallFinished") {
      calls.push(ModelCallReport.create({ ...body.value, startTime: calls.pop()?.startTime }));
    }
  }
  return calls;
}

function toolCallsOf(runId: string, records: readonly Record[]): ToolCallReport[] {
  const calls = new Map<number, ToolCallReport>();
  for (const { timeMs, body } of records) {
    if (body?.$case === "modelCallFinished") {
      for (const call of body.value.toolCalls) {
        calls.set(call.call, ToolCallReport.create({ ...callViewOf(runId, call), turn: body.value.turn }));
      }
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
