import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Conversation } from "../../core/conversation.js";
import { assistant, result, saying, serve, user } from "./calling.js";
import { PROTOCOLS } from "./streams.js";

const png = { type: "image", mediaType: "image/png", data: "UE5H" };
const pdf = { type: "file", mediaType: "application/pdf", data: "UERG", name: "bill" };
const withParts = (message, ...parts) => ({ ...message, parts });
const calls = ["a", "b"].map((id) => ({ id, name: "t", arguments: "{}" }));

/** Threads as any model, and any stop, may leave them. */
const text = fc.constantFrom("", " \n", "Words.");
const call = fc.record({
  name: fc.constantFrom("t", "", "no.such tool"),
  providerId: fc.constantFrom("", "functions.t:0", "x".repeat(99), "same"),
  argumentsJson: fc.constantFrom("{}", "", "[1]", '{"cut'),
});
const entries = fc.oneof(
  text.map((text) => [{ role: "user", content: { text, json: "" } }]),
  fc
    .tuple(text, fc.array(call, { maxLength: 3 }), text, fc.constantFrom("ok", "error"))
    .map(([said, toolCalls, text, outcome]) => [
      { role: "assistant", reply: { text: said, toolCalls, reasoning: "Hm.", providerState: '{"origin":"FOREIGN"}' } },
      ...toolCalls.map(({ name }) => ({
        role: "tool",
        call: { call: 1 },
        result: { name, outcome, result: { text, json: "" }, notice: "" },
      })),
    ]),
);
const thread = fc.array(entries, { maxLength: 8 }).map((all) => {
  const conversation = new Conversation();
  conversation.catchUp("run", { entries: all.flat(), marks: [] });
  return conversation.messages;
});

const RULES = {
  anthropic({ messages }) {
    expect(messages.map(({ role }) => role).join(" ")).toMatch(/^user( assistant user)*$/);
    let open = [];
    for (const { content } of messages) {
      expect(content).not.toEqual([]);
      expect(content.slice(0, open.length).map((it) => it.tool_use_id)).toEqual(open);
      const uses = content.filter(({ type }) => type === "tool_use");
      open = uses.map(({ id }) => id);
      for (const { id, name, input } of uses)
        expect(`${id} ${name} ${JSON.stringify(input)}`).toMatch(/^([\w-]{1,64} ){2}\{/);
      for (const block of content.flatMap((it) => it.content ?? it))
        if (block.type === "text") expect(block.text).toMatch(/\S/);
    }
  },
  openai({ input }) {
    const [asked, answered] = ["function_call", "function_call_output"].map((type) =>
      input.filter((it) => it.type === type),
    );
    expect(input).not.toEqual([]);
    expect(answered.map((it) => it.call_id)).toEqual([...new Set(asked.map((it) => it.call_id))]);
    for (const it of asked) expect(`${it.call_id} ${it.name} ${it.arguments}`).toMatch(/^([\w-]{1,64} ){2}\{\}$/);
  },
};

describe.each(["anthropic", "openai"])("%s", (protocol) => {
  test("turns any Thread into a request that keeps the protocol's rules", async () => {
    const { call, requests } = await serve(saying(), {}, protocol);
    const sendable = fc.asyncProperty(thread, async (messages) => {
      await call({ messages });
      RULES[protocol](requests.at(-1).body);
      expect(requests.at(-1).text).not.toMatch(/FOREIGN|Hm\./);
    });
    await fc.assert(sendable, { seed: 1, numRuns: 100 });
  });

  test("flattens a schema that is a union", async () => {
    const { call, requests } = await serve(saying(), {}, protocol);
    const [byId, byName] = [
      { by: { const: "id" }, id: {} },
      { by: { const: "name" }, name: {} },
    ].map((properties) => ({ properties }));
    const inputSchemaJson = JSON.stringify({ oneOf: [byId, { $ref: "#/$defs/byName" }], $defs: { byName } });
    await call({ tools: [{ name: "t", description: "Finds.", inputSchemaJson }] });
    const [{ description, input_schema, parameters }] = requests[0].body.tools;
    const properties = { by: { anyOf: [{ const: "id" }, { const: "name" }] }, id: {}, name: {} };
    expect(input_schema ?? parameters).toEqual({ type: "object", properties, $defs: { byName } });
    expect(description).toMatch(/^Finds\..*"oneOf"/s);
  });

  test("may have nothing to add to a tool's result", async () => {
    const { call } = await serve(saying({ text: [""] }), {}, protocol);
    expect(await call({ messages: [user(), assistant({ toolCalls: [calls[0]] }), result("a")] })).toMatchObject({
      text: "",
    });
  });
});

describe("images and files", () => {
  const messages = [withParts(user(), pdf), assistant({ toolCalls: calls }), withParts(result("a"), png), result("b")];
  async function bodyOf(protocol) {
    const { call, requests } = await serve(saying(), {}, protocol);
    await call({ messages });
    return requests[0].body;
  }
  const [pngUrl, pdfUrl] = ["data:image/png;base64,UE5H", "data:application/pdf;base64,UERG"];

  test("are blocks in Messages", async () => {
    expect((await bodyOf("anthropic")).messages).toMatchObject([
      {
        content: [
          { type: "document", title: "bill", source: { type: "base64", media_type: pdf.mediaType, data: "UERG" } },
        ],
      },
      {},
      { content: [{ content: [{ type: "image", source: { media_type: "image/png", data: "UE5H" } }] }, {}] },
    ]);
  });

  test("are inputs in Responses", async () => {
    expect((await bodyOf("openai")).input).toMatchObject([
      { content: [{ type: "input_file", filename: "bill.pdf", file_data: pdfUrl }] },
      {},
      {},
      { output: [{ type: "input_image", image_url: pngUrl }] },
      { output: "done" },
    ]);
  });

  test("follow all of a Turn's results in Chat Completions", async () => {
    expect((await bodyOf("openaiCompatible")).messages).toMatchObject([
      { content: [{ type: "file", file: { filename: "bill.pdf", file_data: pdfUrl } }] },
      {},
      { role: "tool", content: expect.stringContaining("follows") },
      { role: "tool", content: "done" },
      { role: "user", content: [{ text: expect.stringContaining("call a") }, { image_url: { url: pngUrl } }] },
    ]);
  });
});

describe.each(PROTOCOLS)("with %s", (protocol) => {
  const refusing = (pattern, message, said?) => (request, reply) =>
    pattern.test(request.text) ? reply.fail(400, { error: { message } }) : saying(said)(request, reply);

  test("a text file is sent as text, and a type that the provider lacks as a note", async () => {
    const { call, requests } = await serve(saying(), {}, protocol);
    const csv = { type: "file", mediaType: "Text/CSV; charset=utf-8", data: Buffer.from("é,1").toString("base64") };
    await call({ messages: [withParts(user(), csv, { ...png, mediaType: "image/tiff" })] });
    expect(requests[0].text).toMatch(/é,1.*image\/tiff\) is not shown/);
    expect(requests[0].text).not.toContain(png.data);
  });

  test("an image that the server refuses becomes a note, and is not offered again", async () => {
    const { call, requests } = await serve(refusing(/UE5H/, "Could not process image"), {}, protocol);
    const first = withParts(user(), png);
    const reply = await call({ messages: [first] });
    await call({ messages: [first, assistant(reply), withParts(user(), { ...png, data: "R09PRA==" })] });
    expect(requests).toHaveLength(3);
    expect(requests[2].text).toMatch(/provider refused it.*R09PRA==/);
  });

  test("reasoning that the server refuses is left out from then on, and later reasoning is kept", async () => {
    const said = { thinking: "Hm.", signature: "STALE", text: ["ok"] };
    const words =
      protocol === "openai"
        ? "The encrypted content could not be verified."
        : "Invalid `signature` in `thinking` block";
    const { call, requests } = await serve(refusing(/STALE/, words, said), {}, protocol);
    const messages = [user(), assistant(await call()), user()];
    said.signature = "FRESH";
    await call({ messages: [...messages, assistant(await call({ messages })), user()] });
    expect(requests.map(({ text }) => text.match(/STALE|FRESH/g))).toEqual([null, ["STALE"], null, ["FRESH"]]);
  });

  test("a refusal that leaving things out does not cure is the call's failure", async () => {
    const { failure, requests } = await serve(refusing(/./, "No image, please."), {}, protocol);
    expect(await failure({ messages: [withParts(user(), png)] })).toMatchObject({ kind: "bad_request" });
    expect(requests).toHaveLength(2);
  });
});
