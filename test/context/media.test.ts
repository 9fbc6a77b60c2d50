import { expect, test } from "vitest";
import { agent, file, parts, tool } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { factsIn, isSummaryRequest, sessions } from "./stage.js";

const open = sessions();
const chat = agent("chat").model("fake");
const csv = (text) => file(Buffer.from(text), "text/csv", "rows.csv");
const page = "word ".repeat(4000);

test("one file that the provider finds too large does not shrink the Thread's window", async () => {
  const read = tool({ name: "read", description: "Reads.", effect: "read", run: () => page });
  const model = new FakeModel((request) => {
    if (isSummaryRequest(request)) return { text: "A summary." };
    if (request.messages.some((it) => it.parts)) return { error: { kind: "context_overflow" } };
    return request.messages.at(-1).content === "Read." ? { toolCalls: [{ name: "read" }] } : { text: "Noted." };
  });
  const s = await open(model, { tools: [read], contextTokens: { fake: 200_000 } });
  const spec = chat.tools(read).build();
  const first = await s.ask(spec, "Hello.");
  const scan = parts(file(Buffer.alloc(1_000_000), "application/pdf"));
  const error = await s.ask(spec, scan, { continues: first.runId }).catch((it) => it);
  expect(error.failure.code).toBe("ContextOverflow");
  await s.ask(spec, "Read.", { continues: error.runId });
  expect(model.requests.at(-1).messages.at(-1).content === page).toBe(true);
});

test("a text file counts as its text: it fills the window, and the summary has it", async () => {
  const model = new FakeModel((request) => ({
    text: isSummaryRequest(request) ? factsIn(request.messages[0].content) : "Noted.",
  }));
  const s = await open(model, { contextTokens: { fake: 6000 } });
  const first = await s.ask(chat.build(), parts("Keep this.", csv(`FACT-row,${page}`)));
  await s.ask(chat.build(), "And?", { continues: first.runId });
  expect(model.requests.at(-1).messages[0].content).toContain("FACT-row");
});

test("a tool's long text file is previewed, and can be searched", async () => {
  const dump = tool({
    name: "dump",
    description: "Dumps.",
    effect: "read",
    run: () => parts(csv(`${page}${page}NEEDLE${page}`)),
  });
  const model = new FakeModel(({ messages }) => {
    const handle = /handle ([\w:-]+)/.exec(messages.at(-1).content)?.[1];
    if (handle) return { toolCalls: [{ name: "read_tool_output", arguments: { handle, pattern: "NEEDLE" } }] };
    return messages.length === 1 ? { toolCalls: [{ name: "dump" }] } : { text: messages.at(-1).content };
  });
  const s = await open(model, { tools: [dump] });
  expect((await s.ask(chat.tools(dump).build(), "Go.")).text).toMatch(/^\[1 found/);
  expect(JSON.stringify(model.requests[1].messages).length).toBeLessThan(10_000);
});
