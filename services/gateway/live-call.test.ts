import fc from "fast-check";
import { expect, test } from "vitest";
import { Deltas } from "../../gen/runnel/internal/v1/log.js";
import { LiveCall } from "./live-call.js";

const WHOLE = Array.from({ length: 4000 }, (_, index) => index).join();
const offset = fc.nat(WHOLE.length);

test("whatever is lost or repeated, a viewer gets all that has arrived without a gap, from any offset", () => {
  const step = fc.record({ skip: fc.integer({ min: -3000, max: 300 }), length: fc.nat(6000), textOffset: offset });
  const property = fc.property(fc.array(step, { maxLength: 20 }), (steps) => {
    const call = new LiveCall(3);
    let [known, furthest] = [0, 0];
    for (const { skip, length, textOffset } of steps) {
      const start = Math.min(Math.max(0, known + skip), WHOLE.length);
      const text = WHOLE.slice(start, start + length);
      call.add(Deltas.create({ callSeq: 3, text, textOffset: start }));
      if (start <= known) known = Math.max(known, start + text.length);
      furthest = Math.max(furthest, start + text.length);
      expect(call.from({ textOffset, reasoningOffset: 0 }).text).toBe(WHOLE.slice(textOffset, known));
      expect(call.hasGap).toBe(furthest > known);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
