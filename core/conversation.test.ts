import fc from "fast-check";
import { expect, test } from "vitest";
import { anyLog, recordsOf } from "../test/simulation/core/any-log.js";
import { Conversation } from "./conversation.js";
import { Transcript } from "./transcript.js";

test("in any Thread each call is followed by its result, in the order asked, under an id of its own", () => {
  const settledLog = anyLog().filter((log) => log.at(-1)!.state.settlement !== undefined);
  const property = fc.property(fc.array(settledLog, { minLength: 1, maxLength: 3 }), (thread) => {
    const conversation = new Conversation();
    for (const [index, log] of thread.entries()) {
      const transcript = new Transcript();
      for (const record of recordsOf(log)) transcript.add(record);
      conversation.catchUp(String(index), transcript);
    }
    const { messages } = conversation;
    const idsOf = (message) => message.toolCalls?.map(({ id }) => id) ?? [];
    const due = messages.filter(({ role }) => role !== "tool").flatMap((message) => [message.role, ...idsOf(message)]);
    expect(messages.map((message) => (message.role === "tool" ? message.toolCallId : message.role))).toEqual(due);
    const ids = ["", ...messages.flatMap(idsOf)];
    expect([...new Set(ids)]).toEqual(ids);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
