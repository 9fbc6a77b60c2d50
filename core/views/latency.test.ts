import fc from "fast-check";
import { expect, test } from "vitest";
import { Record } from "../../gen/runnel/v1/record.js";
import { anyLog, recordsOf } from "../../test/simulation/core/any-log.js";
import {
  attemptEnded,
  attemptStarted,
  modelFinished,
  modelStarted,
  toolFinished,
  toolStarted,
  waitClosed,
  waitOpened,
} from "../../test/simulation/core/given.js";
import { admission, bodyOf, RUN, SCOPE } from "../../test/simulation/core/run.js";
import { reportOf } from "./report.js";

const latencyOf = (records: Record[]) => reportOf(RUN, SCOPE, records).totals!.latency!;

test("each stretch of a Run goes to its own part, and parallel calls count once", () => {
  const toolCalls = [1, 2, 3].map((call) => ({ call, name: `t${call}`, effect: "read" }));
  const timeline = [
    [0, bodyOf("runAdmitted", admission().admission!)],
    [10, attemptStarted()],
    [10, modelStarted()],
    [112, modelFinished({ outcome: "ok", finishReason: "stop", toolCalls, durationMs: 100 })],
    [112, toolStarted(1)],
    [112, toolStarted(2)],
    [112, waitOpened("approval", 3)],
    [143, toolFinished(1, "ok", "", { durationMs: 30 })],
    [163, toolFinished(2, "ok", "", { durationMs: 50 })],
    [163, attemptEnded("parked")],
    [1163, waitClosed(7, "approved")],
    [1168, attemptStarted(2)],
  ] as const;
  const records = timeline.map(([timeMs, body], index) => Record.create({ seq: index + 1, timeMs, body }));
  expect(latencyOf(records)).toEqual({
    wallMs: 1168,
    queuedMs: 15,
    modelMs: 100,
    toolsMs: 50,
    waitingMs: 1000,
    runtimeMs: 3,
  });
});

test("the parts add up to the wall time and none is negative, whatever the clocks said", () => {
  const property = fc.property(anyLog(), (log) => {
    const records = recordsOf(log);
    const { wallMs, ...parts } = latencyOf(records);
    expect(wallMs).toBe(records.at(-1)!.timeMs - records[0].timeMs);
    expect(Object.values(parts).reduce((sum, part) => sum + part)).toBe(wallMs);
    expect(Object.entries(parts).filter(([, part]) => part < 0)).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
