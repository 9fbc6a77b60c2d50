import type { EventReceived, Record, ToolCall } from "../../gen/runnel/v1/record.js";
import type { Wait } from "../../gen/runnel/v1/view.js";
import { waitId } from "../ids.js";
import { callsIn } from "../transcript.js";
import { callViewOf } from "./messages.js";
import { isoTime } from "./time.js";

/** Every Wait that these Records opened, each with its exact call. */
export function waitsOf(runId: string, records: readonly Record[]): Wait[] {
  const calls = new Map<number, ToolCall>();
  const waits = new Map<number, Wait>();
  const events = new Map<number, EventReceived>();
  for (const record of records) {
    const { seq, timeMs, body } = record;
    for (const call of callsIn(record)) calls.set(call.call, call);
    if (body?.$case === "eventReceived") events.set(seq, body.value);
    else if (body?.$case === "waitOpened") {
      const { kind, question, event, untilTimeMs, childRunId, url } = body.value;
      const call = calls.get(body.value.call);
      waits.set(seq, {
        id: waitId(runId, seq),
        kind,
        call: call && callViewOf(runId, call),
        question: question || undefined,
        event: event || undefined,
        url: url || undefined,
        openTime: isoTime(timeMs),
        untilTime: untilTimeMs > 0 ? isoTime(untilTimeMs) : undefined,
        runId,
        childRunId: childRunId || undefined,
        closeTime: undefined,
      });
    } else if (body?.$case === "waitClosed") {
      const { wait: opened, outcome, eventSeq } = body.value;
      const { by, principal } = events.get(eventSeq) ?? body.value;
      const wait = waits.get(opened);
      if (wait)
        waits.set(opened, {
          ...wait,
          outcome,
          by: by || undefined,
          principal: principal || undefined,
          closeTime: isoTime(timeMs),
        });
    }
  }
  return [...waits.values()];
}
