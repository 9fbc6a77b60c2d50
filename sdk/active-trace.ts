import type { DispatchRequest } from "../gen/runnel/v1/runnel.js";

/** Where OpenTelemetry's API keeps what a program has registered. Without it no span can be active. */
const REGISTERED = Symbol.for("opentelemetry.js.api.1");

/** Puts a Run under the caller's active span, unless the request names a trace context itself. */
export async function underActiveSpan<Request extends Pick<DispatchRequest, "traceparent" | "tracestate">>(
  request: Request,
): Promise<Request> {
  if (request.traceparent || !(REGISTERED in globalThis)) return request;
  const { context, trace } = await import("@opentelemetry/api");
  const active = trace.getSpanContext(context.active());
  if (!active || !trace.isSpanContextValid(active)) return request;
  const traceparent = `00-${active.traceId}-${active.spanId}-${active.traceFlags.toString(16).padStart(2, "0")}`;
  return { ...request, traceparent, tracestate: active.traceState?.serialize() ?? "" };
}
