import { expect, test } from "vitest";
import { agent, validateSpec } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { sessions } from "./stage.js";

const open = sessions();
const refunds = {
  name: "refunds",
  description: "How to refund.",
  body: `See [limits](skill:limits). ${"Long. ".repeat(9000)}`,
};
const limits = { name: "limits", description: "How much may be refunded.", body: "At most 50." };
const load = (name) => ({ toolCalls: [{ name: "load_skill", arguments: { name } }] });

test("descriptions are in the prompt, and a body comes whole when it is asked for", async () => {
  const model = new FakeModel([load("refunds"), load("invented"), { text: "Done." }]);
  const s = await open(model);
  const { runId } = await s.ask(agent("a").instructions("Help.").model("fake").skills(refunds, limits).build(), "Go.");
  expect(model.requests[0].system).toMatch(/^Help\.[^]*- refunds: How to refund\.\n- limits: How much/);
  expect(JSON.stringify(model.requests[0])).not.toContain("At most 50");
  expect(model.requests[1].messages.at(-1).content).toBe(refunds.body);
  expect((await s.report(runId)).toolCalls).toMatchObject([
    { name: "load_skill", outcome: "ok" },
    { outcome: "error", result: expect.stringContaining("refunds, limits") },
  ]);
});

test.each([
  [{ skills: [refunds, { ...limits, name: "limit" }] }, "skills[0].body", 'did you mean "limit"?'],
  [{ skills: [limits, limits] }, "skills[1].name", "another skill"],
  [{ skills: [{ ...limits, description: " " }] }, "skills[0].description", "blank"],
  [{ skills: [limits], tools: ["load_skill"] }, "tools[0]", "loads skills"],
])("publish refuses %#", (fields, path, message) => {
  const problems = [{ path, message: expect.stringContaining(message) }];
  expect(() => validateSpec({ name: "a", model: "m", ...fields })).toThrow(expect.objectContaining({ problems }));
});
