import fc from "fast-check";
import { expect, test } from "vitest";
import { keptBy, loadOf } from "./compaction.js";
import { Conversation } from "./conversation.js";
import { summaryRequestOf } from "./summary-request.js";
import { tokensIn } from "./tokens.js";

const text = fc.oneof(fc.nat(200), fc.nat(20_000)).map((length) => "é ".repeat(length));
const user = text.map((content) => [{ role: "user", content: { text: content, json: "" } }]);
const turn = fc.tuple(text, fc.array(text, { maxLength: 4 })).map(([said, results]) => [
  {
    role: "assistant",
    reply: { text: said, toolCalls: results.map(() => ({ name: "t", argumentsJson: "{}", providerId: "" })) },
  },
  ...results.map((result) => ({
    role: "tool",
    result: { name: "t", outcome: "ok", result: { text: result, json: "" } },
  })),
]);
const entries = fc.array(fc.oneof(user, turn), { maxLength: 30 }).map((stretches) => stretches.flat());

test("compactions end, each fits the window, and none parts a call from its result or takes the newest message", () => {
  const property = fc.property(entries, fc.integer({ min: 1000, max: 50_000 }), (entries, window) => {
    const transcript = { entries, marks: [] };
    const conversation = new Conversation();
    for (;;) {
      conversation.catchUp("run", transcript);
      const { said } = conversation;
      const load = loadOf(conversation, 100, window);
      const kept = keptBy(said, load, undefined);
      if (kept === undefined) {
        if (said.length > 1) expect(load.tokens).toBeLessThanOrEqual(window);
        return;
      }
      expect(kept).toBeLessThan(said.length);
      expect(said[said.length - kept]?.role).not.toBe("tool");
      if (said.at(-1).role === "user") expect(kept).toBeGreaterThan(0);
      const { system, messages } = summaryRequestOf(conversation, kept, load);
      expect(tokensIn(system + messages[0].content)).toBeLessThan(window * 0.9);
      transcript.marks.push({ at: entries.length, summary: "summary ".repeat(50), kept, windowTokens: 0, model: "m" });
    }
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
