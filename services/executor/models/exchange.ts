import type { Dispatcher } from "undici";
import { messageOf } from "../../../core/check.js";
import { clip } from "../../../core/content.js";
import { ModelError, type ModelReply } from "../../../core/model.js";
import type { Endpoint } from "./endpoint.js";
import type { ResponseHeaders } from "./provider-error.js";
import { bodyReader, type BodyReader, type ReplyDecoder } from "./response-body.js";

/** How long a response may stay open after its last event. One that ends leaves its connection for the next call. */
const LINGER_MS = 1000;

const MESSAGE_LENGTH_MAX = 800;

/** Loaded by the first call, so that a program that makes none starts sooner. */
let connections: Promise<Dispatcher> | undefined;

/** The one place where a request leaves for a provider. It follows no redirect and never retries. */
export async function exchange(
  endpoint: Endpoint,
  body: string,
  decoder: ReplyDecoder,
  signal: AbortSignal,
): Promise<ModelReply> {
  const dispatcher = await (connections ??= import("undici").then(({ Agent }) => new Agent()));
  signal.throwIfAborted();
  const { url, headers, idleSeconds } = endpoint;
  const idleMs = Math.ceil(idleSeconds * 1000);
  const request = { origin: url.origin, path: url.pathname + url.search, method: "POST", headers, body };
  const handler = new ResponseHandler(decoder, idleSeconds);
  const onAbort = () => handler.fail(signal.reason);
  signal.addEventListener("abort", onAbort);
  try {
    dispatcher.dispatch({ ...request, headersTimeout: idleMs, bodyTimeout: idleMs }, handler);
    await handler.read;
    return decoder.finish();
  } catch (error) {
    signal.throwIfAborted();
    if (!(error instanceof ModelError)) throw error;
    // A new error with no cause, as the old one's stack holds the server's words too. Cut last, or half a key stays.
    const { kind, message, retryable, retryAfterMs } = error;
    const safe = clip(endpoint.redact(message), MESSAGE_LENGTH_MAX);
    throw new ModelError(kind, safe, { retryable, retryAfterMs, usage: decoder.usage });
  } finally {
    signal.removeEventListener("abort", onAbort);
  }
}

/** Hands the bytes to the decoder as they are read, with no stream or promise for each piece. */
class ResponseHandler implements Dispatcher.DispatchHandler {
  #resolve!: () => void;
  #reject!: (error: unknown) => void;
  readonly read = new Promise<void>((resolve, reject) => {
    this.#resolve = resolve;
    this.#reject = reject;
  });
  #open = true;
  #status = 0;
  #controller: Dispatcher.DispatchController | undefined;
  #reader: BodyReader | undefined;
  #linger: NodeJS.Timeout | undefined;

  constructor(
    private readonly decoder: ReplyDecoder,
    private readonly idleSeconds: number,
  ) {}

  fail(error: unknown): void {
    this.#open = false;
    this.#reject(error);
    this.#hangUp();
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (!this.#open) this.#hangUp();
  }

  onResponseStart(_: unknown, status: number, headers: ResponseHeaders): void {
    if (status < 200) return;
    this.#status = status;
    this.#step(() => (this.#reader = bodyReader(status, headers, this.decoder)));
  }

  onResponseData(_: unknown, bytes: Buffer): void {
    this.#step(() => this.#reader?.write(bytes));
    if (!this.#open || !this.decoder.done) return;
    this.#open = false;
    this.#linger = setTimeout(() => this.#hangUp(), LINGER_MS).unref();
    this.#resolve();
  }

  onResponseEnd(): void {
    this.#release();
    this.#step(() => this.#reader?.end());
    this.#resolve();
  }

  onResponseError(_: unknown, error: Error & { code?: string }): void {
    this.#release();
    // The status says more than the fact that its body was cut.
    if (this.#status >= 400) this.#step(() => this.#reader?.end());
    if (this.#open) this.fail(this.#networkError(error.code, messageOf(error)));
  }

  #networkError(code: string | undefined, message: string): ModelError {
    if (code === "UND_ERR_HEADERS_TIMEOUT" || code === "UND_ERR_BODY_TIMEOUT") {
      return new ModelError("idle", `The model server sent no byte for ${this.idleSeconds} s (idleSeconds).`);
    }
    return this.#status === 0
      ? new ModelError("unavailable", `The model server gave no answer: ${message || code}`)
      : new ModelError("bad_stream", `The connection broke during the reply: ${message || code}`);
  }

  #step(read: () => unknown): void {
    try {
      if (this.#open) read();
    } catch (error) {
      this.fail(error);
    }
  }

  #hangUp(): void {
    this.#controller?.abort(new Error("The call is over."));
  }

  #release(): void {
    this.#controller = undefined;
    clearTimeout(this.#linger);
  }
}
