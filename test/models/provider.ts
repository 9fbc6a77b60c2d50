import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { stringifyJson } from "../../core/json.js";

export interface ProviderRequest {
  /** 0 for the first request. */
  index: number;
  url: string;
  headers: IncomingHttpHeaders;
  /** The body as it was sent, and parsed: `body.messages`, `body.tools`, `body.model`. */
  raw: string;
  body: any;
  /** The client's port, which is the same for requests that share a connection. */
  connection: number;
  /** Resolves when the response has ended or the client has hung up. */
  closed: Promise<void>;
}

export interface Provider {
  baseUrl: string;
  requests: ProviderRequest[];
  /** Drops open connections. Rejects if a handler threw. */
  close(): Promise<void>;
}

/** The reply is ended when the handler returns. To stall, `await request.closed`. */
export type ProviderHandler = (request: ProviderRequest, reply: ProviderReply) => unknown;

/** Writes one Chat Completions response. Each method sends at once, and they chain. */
export class ProviderReply {
  #calls = 0;
  #finished = false;
  #usage: object | undefined;

  constructor(
    readonly response: ServerResponse,
    private readonly index: number,
  ) {}

  /** One delta for each piece. */
  text(...pieces: string[]): this {
    for (const content of pieces) this.delta({ content });
    return this;
  }

  reasoning(...pieces: string[]): this {
    for (const piece of pieces) this.delta({ reasoning_content: piece });
    return this;
  }

  /** Arguments given as a string are sent as they are, so they can be broken. They go out in two deltas. */
  toolCall(name: string, input: object | string = {}, id = `call_${this.index}_${this.#calls}`): this {
    const index = this.#calls++;
    const json = typeof input === "string" ? input : stringifyJson(input);
    const half = json.length >> 1;
    this.delta({ tool_calls: [{ index, id, type: "function", function: { name, arguments: json.slice(0, half) } }] });
    return this.delta({ tool_calls: [{ index, function: { arguments: json.slice(half) } }] });
  }

  /** Sent last. As on the wire, `prompt` includes `cached`, and `completion` includes `reasoning`. */
  usage(prompt: number, completion: number, { cached = 0, reasoning = 0 } = {}): this {
    this.#usage = {
      prompt_tokens: prompt,
      completion_tokens: completion,
      total_tokens: prompt + completion,
      prompt_tokens_details: { cached_tokens: cached },
      completion_tokens_details: { reasoning_tokens: reasoning },
    };
    return this;
  }

  /** Needed only for a reason other than `stop` or `tool_calls`. */
  finish(reason = this.#calls > 0 ? "tool_calls" : "stop"): this {
    this.#finished = true;
    return this.event({ choices: [{ index: 0, delta: {}, finish_reason: reason }] });
  }

  delta(delta: object): this {
    return this.event({ choices: [{ index: 0, delta, finish_reason: null }] });
  }

  event(data: object | string): this {
    return this.write(`data: ${typeof data === "string" ? data : stringifyJson(data)}\n\n`);
  }

  /** Raw bytes of the stream, such as a comment. */
  write(bytes: string | Uint8Array): this {
    if (!this.response.headersSent) this.response.writeHead(200, { "content-type": "text/event-stream" });
    this.response.write(bytes);
    return this;
  }

  /** Answers with a status and a whole body instead of a stream. */
  status(status: number, body: object | string = "", headers: Record<string, string> = {}): void {
    this.response.writeHead(status, { "content-type": "application/json", ...headers });
    this.response.end(typeof body === "string" ? body : stringifyJson(body));
  }

  /** Ends the response where it is, with no finish reason and no `[DONE]` added. */
  cut(): void {
    this.write("").response.end();
  }

  end(): void {
    if (this.response.writableEnded || this.response.destroyed) return;
    if (!this.#finished) this.finish();
    if (this.#usage) this.event({ choices: [], usage: this.#usage });
    this.event("[DONE]").response.end();
  }
}

/**
 * A local server that speaks OpenAI's Chat Completions:
 * `startProvider(({ index }, reply) => index === 0 ? reply.toolCall("add", { a: 1 }) : reply.text("Done.").usage(9, 2))`
 */
export async function startProvider(handler: ProviderHandler): Promise<Provider> {
  const requests: ProviderRequest[] = [];
  const failures: unknown[] = [];
  const server = createServer(async (incoming, response) => {
    const closed = new Promise<void>((resolve) => response.once("close", resolve));
    const { url = "", headers, socket } = incoming;
    const connection = socket.remotePort ?? 0;
    const raw = await text(incoming).catch(() => undefined);
    if (raw === undefined) return;
    try {
      const request = { index: requests.length, url, headers, raw, body: JSON.parse(raw), connection, closed };
      requests.push(request);
      const reply = new ProviderReply(response, request.index);
      await handler(request, reply);
      reply.end();
    } catch (error) {
      failures.push(error);
      response.destroy();
    }
  });
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening");
  return {
    baseUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    requests,
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
      if (failures.length > 0) throw failures[0];
    },
  };
}
