import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text as readText } from "node:stream/consumers";

export interface ProviderRequest {
  path: string;
  headers: IncomingHttpHeaders;
  /** The body as it was sent. */
  text: string;
  body: any;
  /** Its position among the provider's requests, from 0. */
  index: number;
  /** The same for requests that shared a connection. */
  clientPort: number | undefined;
  /** Resolves when the response is over: true if the client hung up first. */
  hungUp: Promise<boolean>;
}

/** Writes a Chat Completions stream. It stays open until `finish`, `fail` or `cut`. */
export class ProviderReply {
  #calls = 0;
  #usage: object | undefined;

  constructor(readonly response: ServerResponse) {}

  /** Any bytes, as a part of the stream. */
  write(bytes: string | Uint8Array): this {
    if (!this.response.headersSent) this.response.writeHead(200, { "content-type": "text/event-stream" });
    this.response.write(bytes);
    return this;
  }

  event(data: object | string): this {
    return this.write(`data: ${typeof data === "string" ? data : JSON.stringify(data)}\n\n`);
  }

  delta(delta: object, finishReason: string | null = null): this {
    return this.event({ object: "chat.completion.chunk", choices: [{ index: 0, delta, finish_reason: finishReason }] });
  }

  /** One delta for each piece. */
  text(...pieces: string[]): this {
    for (const content of pieces) this.delta({ content });
    return this;
  }

  /** A string of arguments is sent as it is. They come in two pieces, after the name. */
  toolCall(name: string, input: object | string = {}, id = `call_${this.#calls}`): this {
    const index = this.#calls++;
    const written = typeof input === "string" ? input : JSON.stringify(input);
    this.delta({ tool_calls: [{ index, id, type: "function", function: { name, arguments: "" } }] });
    for (const piece of [written.slice(0, written.length >> 1), written.slice(written.length >> 1)]) {
      this.delta({ tool_calls: [{ index, function: { arguments: piece } }] });
    }
    return this;
  }

  /** Sent by `finish`. As on the wire, `prompt` includes `cached` and `completion` includes `reasoning`. */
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

  finish(reason = this.#calls > 0 ? "tool_calls" : "stop"): void {
    this.delta({}, reason);
    if (this.#usage) this.event({ choices: [], usage: this.#usage });
    this.event("[DONE]").response.end();
  }

  /** Answers with a status and one body instead of a stream. */
  fail(status: number, body: object | string = { error: { message: "Failed." } }, headers = {}): void {
    this.response.writeHead(status, { "content-type": "application/json", ...headers });
    this.response.end(typeof body === "string" ? body : JSON.stringify(body));
  }

  /** Drops the connection once what was written has gone out. */
  cut(): void {
    this.response.socket?.end();
  }
}

export type ProviderHandler = (request: ProviderRequest, reply: ProviderReply) => unknown;

/** A local server of OpenAI's protocol. If the handler throws, so does `close`. */
export async function startProvider(handler: ProviderHandler) {
  const requests: ProviderRequest[] = [];
  const errors: unknown[] = [];
  const server = createServer(async (incoming, response) => {
    const hungUp = new Promise<boolean>((resolve) => response.on("close", () => resolve(!response.writableEnded)));
    const { url: path = "", headers, socket } = incoming;
    const clientPort = socket.remotePort;
    // A client that is killed while it sends has made no request.
    const text = await readText(incoming).catch(() => undefined);
    if (text === undefined) return;
    try {
      const request = { path, headers, text, body: JSON.parse(text), index: requests.length, clientPort, hungUp };
      requests.push(request);
      await handler(request, new ProviderReply(response));
    } catch (error) {
      errors.push(error);
      response.destroy();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = async () => {
    const closed = new Promise((resolve) => server.close(resolve));
    server.closeAllConnections();
    await closed;
    if (errors.length > 0) throw errors[0];
  };
  const baseUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
  return { baseUrl, requests, close, [Symbol.asyncDispose]: close };
}
