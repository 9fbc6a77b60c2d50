import type { Record } from "../../gen/runnel/v1/record.js";
import { StepReport } from "../../gen/runnel/v1/view.js";
import { isoTime } from "./time.js";

/** The Steps that a workflow started, without the lists that hold them. */
export function stepsOf(records: readonly Record[]): StepReport[] {
  const steps = new Map<number, StepReport>();
  const byCall = new Map<number, StepReport | undefined>();
  for (const { timeMs, body } of records) {
    if (body?.$case === "stepStarted" && body.value.kind !== "steps") {
      steps.set(body.value.step, StepReport.create({ ...body.value, startTime: isoTime(timeMs) }));
    } else if (body?.$case === "callRequested") byCall.set(body.value.call?.call ?? 0, steps.get(body.value.step));
    else if (body?.$case === "toolCallFinished") {
      const step = byCall.get(body.value.call);
      if (step && body.value.outcome === "ok" && step.kind !== "sleep") step.output = body.value.result;
    } else if (body?.$case === "stepRetried" || body?.$case === "stepFinished") {
      const step = steps.get(body.value.step);
      if (!step) continue;
      if (body.$case === "stepRetried") step.retries++;
      else {
        const { outcome, failure, output = step.output } = body.value;
        Object.assign(step, { outcome, failure, output, durationMs: timeMs - Date.parse(step.startTime ?? "") });
      }
    }
  }
  return [...steps.values()];
}
