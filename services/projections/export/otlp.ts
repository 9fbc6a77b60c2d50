import assert from "node:assert";
import { createTraceState, SpanKind, SpanStatusCode, TraceFlags, type HrTime } from "@opentelemetry/api";
import { ProtobufTraceSerializer } from "@opentelemetry/otlp-transformer";
import { resourceFromAttributes } from "@opentelemetry/resources";
import type { TelemetrySpan } from "../../../core/trace/gen-ai.js";
import type { Fetch } from "../../../platform/egress/egress.js";
import { post } from "./destination.js";
import type { SpanExporter } from "./open-telemetry.js";

type ReadableSpan = Parameters<typeof ProtobufTraceSerializer.serializeRequest>[0][number];

const SCOPE = { name: "runnel-runtime" };
const EXPORT_SUCCEEDED = 0;

const hrTime = (timeUs: number): HrTime => [Math.floor(timeUs / 1e6), (timeUs % 1e6) * 1000];

/** A Tracer would draw ids of its own, and a span must keep its id over restarts for its children to find it. */
export function readableSpans(spans: readonly TelemetrySpan[], serviceName: string): ReadableSpan[] {
  const resource = resourceFromAttributes({ "service.name": serviceName });
  return spans.map(({ traceId, spanId, parentSpanId, traceState, startTimeUs, endTimeUs, error, ...span }) => {
    const trace = {
      traceId,
      traceFlags: TraceFlags.SAMPLED,
      traceState: traceState ? createTraceState(traceState) : undefined,
    };
    return {
      name: span.name,
      kind: span.kind === "client" ? SpanKind.CLIENT : SpanKind.INTERNAL,
      spanContext: () => ({ ...trace, spanId }),
      parentSpanContext: parentSpanId ? { ...trace, spanId: parentSpanId, isRemote: span.parentIsRemote } : undefined,
      startTime: hrTime(startTimeUs),
      endTime: hrTime(endTimeUs),
      duration: hrTime(endTimeUs - startTimeUs),
      ended: true,
      status: error === undefined ? { code: SpanStatusCode.UNSET } : { code: SpanStatusCode.ERROR, message: error },
      attributes: span.attributes,
      events: span.events.map(({ name, timeUs, attributes }) => ({ name, time: hrTime(timeUs), attributes })),
      links: [],
      resource,
      instrumentationScope: SCOPE,
      droppedAttributesCount: 0,
      droppedEventsCount: 0,
      droppedLinksCount: 0,
    };
  });
}

export function handOver(exporter: SpanExporter, spans: ReadableSpan[]): Promise<void> {
  return new Promise((resolve, reject) => {
    exporter.export(spans as never[], ({ code, error }) =>
      code === EXPORT_SUCCEEDED ? resolve() : reject(error ?? new Error("The exporter failed.")),
    );
  });
}

export function postSpans(
  fetch: Fetch,
  url: string,
  headers: Record<string, string>,
  spans: ReadableSpan[],
  signal: AbortSignal,
): Promise<void> {
  const body = ProtobufTraceSerializer.serializeRequest(spans);
  assert(body, "spans always have an encoding");
  return post(fetch, url, { ...headers, "content-type": "application/x-protobuf" }, body, signal);
}
