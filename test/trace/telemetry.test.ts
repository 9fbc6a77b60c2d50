import { context, createTraceState, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { ProtobufTraceSerializer } from "@opentelemetry/otlp-transformer";
import { InMemorySpanExporter } from "@opentelemetry/sdk-trace";
import { expect, onTestFinished, test, vi } from "vitest";
import { FakeModel } from "../../sdk/fake-model.js";
import { memoryStore } from "../../sdk/stores.js";
import { openTelemetry } from "../../services/projections/export/open-telemetry.js";
import { agent, calls, langSmith, listen, obedient, open, settled, start, support, waitOf } from "./fixtures.js";

vi.stubEnv("RUNNEL_LOG_LEVEL", "silent");

const [TRACE_ID, SPAN_ID] = ["0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"];
const traceparent = `00-${TRACE_ID}-${SPAN_ID}-01`;

async function traced(model: FakeModel, options: { content?: boolean } = {}) {
  const exporter = new InMemorySpanExporter();
  const client = await open(model, { telemetry: openTelemetry({ exporter, ...options }) });
  return { client, spans: () => client.close().then(() => exporter.getFinishedSpans()) };
}

function outline(spans: any[], parentId: string | undefined): any[] {
  return spans
    .filter((span) => span.parentSpanContext?.spanId === parentId)
    .map((span) => ({ span, below: outline(spans, span.spanContext().spanId) }))
    .map(({ span, below }) => (below.length > 0 ? { [span.name]: below } : span.name));
}

test("a tree's spans go under the caller's, with gen_ai attributes and no content", async () => {
  const usage = { input: 10, cacheRead: 20, cacheWrite: 5, output: 7, reasoning: 3 };
  const { client, spans } = await traced(
    new FakeModel([{ ...calls("broken", { a: "secret" }), usage }, { text: "secret" }]),
  );
  const ask = { id: "ask", kind: "agent", agent: { ...support, model: "claude-x" }, input: "secret" };
  const flow = { kind: "workflow", name: "flow", steps: [{ id: "each", kind: "foreach", items: [1], steps: [ask] }] };
  const scope = { principal: "secret", labels: { team: "a" } };
  const { runId } = await client.ask(flow as any, "secret", { traceparent, tracestate: "a=1,b=2", scope });
  const all = await spans();

  const work = { "invoke_agent support": ["chat claude-x", "execute_tool broken", "chat claude-x"] };
  expect(outline(all, SPAN_ID)).toEqual([
    { "invoke_workflow flow": [{ "step each": [{ "step each[]": [{ "step each[].ask": [work] }] }] }] },
  ]);
  const contexts = all.map((span) => `${span.spanContext().traceId} ${span.spanContext().traceState?.serialize()}`);
  expect(new Set(contexts)).toEqual(new Set([`${TRACE_ID} a=1,b=2`]));
  expect(all[0]).toMatchObject({
    kind: SpanKind.CLIENT,
    status: { code: SpanStatusCode.UNSET },
    attributes: {
      "gen_ai.operation.name": "chat",
      "gen_ai.provider.name": "anthropic",
      "gen_ai.request.model": "claude-x",
      "gen_ai.conversation.id": runId,
      "gen_ai.response.finish_reasons": ["tool_call"],
      "gen_ai.usage.input_tokens": 35,
      "gen_ai.usage.output_tokens": 7,
      "gen_ai.usage.cache_read.input_tokens": 20,
      "gen_ai.usage.cache_write.input_tokens": 5,
      "gen_ai.usage.reasoning.output_tokens": 3,
      "runnel.tenant": "local",
      "runnel.label.team": "a",
    },
  });
  expect(all[1]).toMatchObject({
    kind: SpanKind.INTERNAL,
    status: { code: SpanStatusCode.ERROR },
    attributes: {
      "error.type": "error",
      "gen_ai.tool.name": "broken",
      "gen_ai.tool.call.id": expect.stringMatching(/:1$/),
    },
  });
  expect(Math.abs(all[0]!.startTime[0] - Date.now() / 1000)).toBeLessThan(600);
  expect(JSON.stringify(all)).not.toContain("secret");
});

test("content is there when it is asked for", async () => {
  const { client, spans } = await traced(obedient(), { content: true });
  const { runId } = await client.ask(support, "lookup");
  const [first, tool, second, root] = (await spans()).map(({ attributes }) => attributes) as any[];
  const call = { type: "tool_call", id: `${runId}:1`, name: "lookup", arguments: { order: "secret order" } };
  const response = '{"found":{"order":"secret order"}}';
  expect(JSON.parse(first["gen_ai.system_instructions"])).toEqual([{ type: "text", content: "Help with secrets." }]);
  expect(JSON.parse(first["gen_ai.output.messages"])).toEqual([
    { role: "assistant", parts: [call], finish_reason: "tool_call" },
  ]);
  expect(tool).toMatchObject({
    "gen_ai.tool.call.arguments": '{"order":"secret order"}',
    "gen_ai.tool.call.result": response,
  });
  expect(JSON.parse(second["gen_ai.input.messages"])).toEqual([
    { role: "assistant", parts: [call] },
    { role: "tool", parts: [{ type: "tool_call_response", id: call.id, response }] },
  ]);
  expect(root["gen_ai.output.messages"]).toContain("secret answer");
});

test("the SDK finds the active span, and a trace that the caller does not sample is left out", async () => {
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  onTestFinished(() => context.disable());
  const { client, spans } = await traced(obedient());
  const under = <Result>(traceFlags: number, work: () => Result) => {
    const active = { traceId: TRACE_ID, spanId: SPAN_ID, traceFlags, traceState: createTraceState("a=1") };
    return context.with(trace.setSpanContext(context.active(), active), work);
  };
  await under(1, () => client.ask(agent("asked"), "Hi"));
  await settled(client, await under(1, () => start(client, agent("dispatched"), "Hi")));
  await under(0, () => client.ask(agent("unsampled"), "Hi"));
  await under(1, () => client.ask(agent("named"), "Hi", { traceparent: `00-${"1".repeat(32)}-${"2".repeat(16)}-01` }));
  const invalid = await client.ask(agent("invalid"), "Hi", { traceparent: `00-${"0".repeat(32)}-${SPAN_ID}-01` });
  const alone = await client.ask(agent("alone"), "Hi");
  const roots = (await spans()).filter(({ name }) => name.startsWith("invoke_agent"));
  expect(
    roots.map((span) => [span.name.slice(13), span.spanContext().traceId, span.parentSpanContext?.spanId]),
  ).toEqual([
    ["asked", TRACE_ID, SPAN_ID],
    ["dispatched", TRACE_ID, SPAN_ID],
    ["named", "1".repeat(32), "2".repeat(16)],
    ["invalid", invalid.runId.replaceAll("-", ""), undefined],
    ["alone", alone.runId.replaceAll("-", ""), undefined],
  ]);
  expect(roots[0]!.spanContext().traceState?.serialize()).toBe("a=1");
});

test("a Run that a timer settles after a restart ends the span that its earlier children name", async () => {
  const exporter = new InMemorySpanExporter();
  const options = { store: memoryStore(), telemetry: openTelemetry({ exporter }) };
  const first = await open(obedient(), options);
  await waitOf(first, await start(first, { ...support, limits: { maxWaitSeconds: 3 } }, "refund"));
  await first.close();
  await open(obedient(), options);
  await expect
    .poll(() => outline(exporter.getFinishedSpans(), undefined))
    .toEqual([{ "invoke_agent support": ["chat fake", "execute_tool refund"] }]);
  const [, refund, root] = exporter.getFinishedSpans();
  expect(refund!.events).toMatchObject([
    { name: "runnel.wait_opened", attributes: { kind: "approval" } },
    { name: "runnel.wait_closed", attributes: { outcome: "expired" } },
  ]);
  expect(root!.attributes["error.type"]).toBe("abandoned");
});

test("a URL gets the same spans as OTLP, after an outage too", async () => {
  const collector = await listen(() => (collector.requests.length === 1 ? 503 : 200));
  const exporter = new InMemorySpanExporter();
  const url = `${collector.url}/v1/traces`;
  const remote = openTelemetry({ url, headers: { authorization: "Bearer k" }, serviceName: "shop" });
  const local = openTelemetry({ exporter, serviceName: "shop" });
  const both = {
    export: async (spans: any, call: any) => (
      exporter.reset(),
      await local.export(spans, call),
      remote.export(spans, call)
    ),
  };
  const client = await open(obedient(), { telemetry: both });
  await client.ask(support, "lookup");
  await client.close();
  const last = collector.requests.at(-1)!;
  expect(collector.requests.length).toBeGreaterThan(1);
  expect(last).toMatchObject({
    url: "/v1/traces",
    headers: { authorization: "Bearer k", "content-type": "application/x-protobuf" },
  });
  expect(exporter.getFinishedSpans().at(-1)!.resource.attributes).toEqual({ "service.name": "shop" });
  expect(last.body.equals(ProtobufTraceSerializer.serializeRequest(exporter.getFinishedSpans())!)).toBe(true);
});

test.each([
  ["hangs", () => new Promise<void>(() => {})],
  [
    "throws",
    () => {
      throw new Error("down");
    },
  ],
])("a port that %s reaches no Run, other exporter or closing, and loses nothing", async (_, failing) => {
  const server = await langSmith();
  const store = memoryStore();
  const port = { export: vi.fn(failing) };
  const client = await open(obedient(), { store, telemetry: port, langsmith: server.options });
  await client.ask(support, "lookup");
  await expect.poll(() => port.export.mock.calls.length).toBeGreaterThan(0);
  expect((await client.ask(support, "lookup")).text).toBe("secret answer");
  await expect.poll(() => server.ended().length).toBe(8);
  await client.close();

  const ids: string[] = [];
  await (
    await open(obedient(), {
      store,
      telemetry: { export: (spans) => void ids.push(...spans.map(({ spanId }) => spanId)) },
    })
  ).close();
  expect(ids.sort()).toEqual(
    server
      .ended()
      .map(({ id }) => id.replaceAll("-", "").slice(0, 16))
      .sort(),
  );
});

test("options that cannot work are refused", async () => {
  expect(() => openTelemetry({} as any)).toThrow("give either `url` or `exporter`");
  expect(() => openTelemetry({ url: "localhost:4318" })).toThrow("must be an http or https URL");
  await expect(open(obedient(), { telemetry: new InMemorySpanExporter() as any })).rejects.toThrow("openTelemetry()");
});
