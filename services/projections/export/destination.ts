import type { SpanChange } from "../../../core/trace/span-fold.js";
import type { Span } from "../../../core/trace/span.js";
import type { Fetch } from "../../../platform/egress/egress.js";

/** Where an exporter sends spans. */
export interface Destination {
  /** For log lines and errors. */
  name: string;
  /** Names its checkpoint. */
  key: string;
  /** Equal for two that one exporter can stand for. */
  identity: unknown;
  content: boolean;
  /** How many spans go in one call, and how large one may be before it goes without its content. */
  batchSize: number;
  spanBytesMax: number;
  wants(span: Span): boolean;
  /** `began` is false for a span whose beginning was in an earlier call. */
  send(changes: readonly SpanChange[], signal: AbortSignal): Promise<void>;
}

/** A request that was not taken. `status` is 0 if there was no answer. */
export class SendFailure extends Error {
  constructor(
    message: string,
    readonly status = 0,
    readonly retryAfterMs = 0,
  ) {
    super(message);
  }
}

/** Its errors hold nothing of the request or the reply's body, since either can have keys or content in it. */
export async function post(
  fetch: Fetch,
  url: string,
  headers: Record<string, string>,
  body: string | Uint8Array,
  signal: AbortSignal,
): Promise<void> {
  // A redirect would take the key to a host that nobody named.
  const response = await fetch(url, { method: "POST", headers, body, signal, redirect: "manual" }).catch(
    ({ cause }: { cause?: { code?: string } }) => {
      throw new SendFailure(`no answer${cause?.code ? ` (${cause.code})` : ""}`);
    },
  );
  // Reading to the end lets the connection be used again.
  await response.body?.pipeTo(new WritableStream()).catch(() => undefined);
  if (response.ok) return;
  const retryAfterMs = Number(response.headers.get("retry-after")) * 1000 || 0;
  throw new SendFailure(`HTTP ${response.status}`, response.status, retryAfterMs);
}
