import fc from "fast-check";
import { expect, test } from "vitest";
import { Record, Scope } from "../../gen/runnel/v1/record.js";
import { treeOf } from "./agent-run.js";
import { SpanFold } from "./span-fold.js";

const PARENT = "00000000-0000-4000-8000-000000000001";
const CHILD = "00000000-0000-4000-8000-000000000002";
const EPOCH_MS = 1_700_000_000_123;

function fold(runId, bodies, timeAt, place?) {
  const spans = new SpanFold(runId, Scope.create({ tenant: "acme" }), place);
  const changes = bodies.flatMap(([$case, value], index) =>
    spans.add(Record.create({ seq: index + 1, timeMs: timeAt(index), body: { $case, value } })),
  );
  return { spans: changes.filter(({ began }) => began).map(({ span }) => span), children: spans.children };
}

const turn = (number, toolCalls = []) => [
  ["modelCallStarted", { turn: number, model: `model-${number}` }],
  ["modelCallFinished", { turn: number, outcome: "ok", toolCalls }],
];
const turns = (count) => Array.from({ length: count }, (_, index) => turn(index + 1)).flat();

test("2,500 children of one millisecond sort in the order that they began", () => {
  const { spans } = fold(PARENT, [["runAdmitted", {}], ...turns(2500)], () => EPOCH_MS);
  const { child_runs: runs, child_execution_order } = treeOf(spans.toReversed());
  expect(runs.map(({ name }) => name)).toEqual(Array.from({ length: 2500 }, (_, index) => `model-${index + 1}`));
  expect(child_execution_order).toBe(2501);
  expect(runs[11].dotted_order).toBe(`20231114T221320123000Z${PARENT}.20231114T221320123012Z${runs[11].id}`);
  expect(runs[999].dotted_order).toContain(".20231114T221320124000Z");
  expect(runs[999].start_time).toBe(EPOCH_MS + 1);
});

test("nothing starts before its parent or ends before it starts, however the clocks differ", () => {
  const gaps = fc.array(fc.nat(3), { minLength: 12, maxLength: 12 });
  const property = fc.property(fc.integer({ min: -60_000, max: 60_000 }), gaps, (skewMs, gapsMs) => {
    const timeAt = (index) => EPOCH_MS + gapsMs.slice(0, index).reduce((sum, gap) => sum + gap, 0);
    const delegating = [
      ["runAdmitted", {}],
      ...turn(1, [{ call: 1, name: "clerk" }]),
      ["waitOpened", { kind: "child", call: 1, childRunId: CHILD }],
    ];
    const parent = fold(PARENT, delegating, timeAt);
    const working = [["runAdmitted", {}], ...turns(3), ["runSettled", { terminalState: "completed" }]];
    const child = fold(CHILD, working, (index) => timeAt(index) + skewMs, parent.children.get(CHILD));

    const spans = [...parent.spans, ...child.spans];
    for (const { parentId, startUs, endUs = startUs } of spans.slice(1)) {
      expect(startUs).toBeGreaterThan(spans.find(({ id }) => id === parentId).startUs);
      expect(endUs).toBeGreaterThanOrEqual(startUs);
    }
    const orders = spans.map(({ dottedOrder }) => dottedOrder);
    expect(orders.toSorted()).toEqual(orders);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
