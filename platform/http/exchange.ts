import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { InvalidArgument, LimitExceeded } from "../../core/errors.js";
import { parseJson, stringifyJson, type Json } from "../../core/json.js";
import { MIB } from "../../core/limits.js";
import type { CallContext } from "../rpc/service.js";

/** The largest input, as base64. */
export const REQUEST_BYTES_MAX = 48 * MIB;
/** Proxies close a connection that has been quiet for about a minute. */
const HEARTBEAT_MS = 15_000;

/** One request and its response. It is also the context for calls that are made on the caller's behalf. */
export class Exchange implements CallContext {
  readonly key: string | undefined;
  readonly trace: CallContext["trace"];

  constructor(
    readonly request: IncomingMessage,
    readonly response: ServerResponse,
    /** Aborts when the caller goes away or the listener closes. */
    readonly signal: AbortSignal,
  ) {
    this.key = /^Bearer +(\S+)$/i.exec(this.header("authorization"))?.[1];
    this.trace = { traceparent: this.header("traceparent"), tracestate: this.header("tracestate") };
  }

  header(name: string): string {
    return String(this.request.headers[name] ?? "");
  }

  /** Long integers are kept whole. */
  async readJson(): Promise<Json> {
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of this.request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      if (Math.max((bytes += chunk.length), Number(this.header("content-length"))) > REQUEST_BYTES_MAX)
        throw new LimitExceeded(`A request may be at most ${REQUEST_BYTES_MAX / MIB} MiB.`, { limit: "requestBytes" });
      chunks.push(chunk);
    }
    try {
      return parseJson(new TextDecoder().decode(Buffer.concat(chunks)));
    } catch {
      throw new InvalidArgument("The body is not JSON.");
    }
  }

  json(status: number, value: unknown): void {
    if (status === 401) this.response.setHeader("www-authenticate", "Bearer");
    this.response.writeHead(status, { "content-type": "application/json", "cache-control": "no-store" });
    this.response.end(stringifyJson(value));
    this.request.resume();
  }

  /** Sends server-sent events, no faster than the caller reads them. */
  async events(values: AsyncIterable<unknown>): Promise<void> {
    const { response, signal } = this;
    response.writeHead(200, {
      "content-type": "text/event-stream",
      "cache-control": "no-store",
      "x-accel-buffering": "no",
    });
    const heartbeat = setInterval(() => response.writableNeedDrain || response.write(":\n\n"), HEARTBEAT_MS);
    try {
      for await (const value of values)
        if (!response.write(`data: ${stringifyJson(value)}\n\n`)) await once(response, "drain", { signal });
    } finally {
      clearInterval(heartbeat);
    }
    response.end();
  }
}
