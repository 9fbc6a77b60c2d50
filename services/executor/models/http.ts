import type { Dispatcher } from "undici";
import { ModelError, type ModelCall } from "../../../core/model.js";
import { Egress } from "../../../platform/egress/egress.js";
import type { Endpoint } from "./endpoint.js";

export type ResponseHeaders = Record<string, string | string[] | undefined>;

/** Takes a response's body as it arrives. Whatever it throws fails the request and closes the connection. */
export interface BodyReader {
  /** Returns true once it has all that it needs. */
  read(chunk: Buffer): boolean;
  end(): void;
}

/** How long a response that has said everything may take to end, which keeps its connection for the next call. */
const LINGER_MS = 100;

/** An executor's calls carry its way out. */
export type RoutedCall = ModelCall & { readonly http?: Pick<Egress, "dispatcher"> };

/** For a client that is called outside an executor. */
const direct = new Egress();

/** The one place where a request to a model leaves the process. It follows no redirect and never retries. */
export async function post(
  endpoint: Endpoint,
  body: string,
  { signal, http = direct }: RoutedCall,
  readerFor: (status: number, headers: ResponseHeaders) => BodyReader,
): Promise<void> {
  const dispatcher = await http.dispatcher("operator");
  signal.throwIfAborted();
  const { url, headers, idleSeconds } = endpoint;
  const idleMs = Math.ceil(idleSeconds * 1000);
  return new Promise((resolve, reject) => {
    dispatcher.dispatch(
      {
        origin: url.origin,
        path: url.pathname + url.search,
        method: "POST",
        headers: { "content-type": "application/json", "accept-encoding": "identity", ...headers },
        body,
        headersTimeout: idleMs,
        bodyTimeout: idleMs,
      },
      new Exchange(endpoint, signal, readerFor, (error) => (error ? reject(error) : resolve())),
    );
  });
}

/** Handles undici's callbacks directly, which spares each chunk a stream and a promise. */
class Exchange implements Dispatcher.DispatchHandler {
  #controller: Dispatcher.DispatchController | undefined;
  #reader: BodyReader | undefined;
  #linger: NodeJS.Timeout | undefined;
  #settled = false;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly signal: AbortSignal,
    private readonly readerFor: (status: number, headers: ResponseHeaders) => BodyReader,
    private readonly onSettled: (error?: Error) => void,
  ) {
    signal.addEventListener("abort", this.#onAbort);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#settled) this.#hangUp();
  }

  onResponseStart(_: unknown, status: number, headers: ResponseHeaders): void {
    if (status >= 200) this.#reader = this.readerFor(status, headers);
  }

  onResponseData(_: unknown, chunk: Buffer): void {
    if (this.#settled || this.#linger) return;
    try {
      if (!this.#reader?.read(chunk)) return;
      this.#linger = setTimeout(() => {
        this.onResponseEnd();
        this.#hangUp();
      }, LINGER_MS);
    } catch (error) {
      this.#settle(error as Error);
      this.#hangUp();
    }
  }

  onResponseEnd(): void {
    if (this.#settled) return;
    try {
      this.#reader?.end();
      this.#settle();
    } catch (error) {
      this.#settle(error as Error);
    }
  }

  onResponseError(_: unknown, error: NodeJS.ErrnoException): void {
    if (this.#linger) return this.onResponseEnd();
    const { url, idleSeconds } = this.endpoint;
    // The error is not kept as a cause, since a parser's error holds the server's bytes.
    const cause = this.endpoint.redact(error.message || (error.code ?? error.name));
    if (error.code === "UND_ERR_HEADERS_TIMEOUT" || error.code === "UND_ERR_BODY_TIMEOUT") {
      this.#settle(new ModelError("idle", `${url.host} sent no bytes for ${idleSeconds} s (idleSeconds).`));
    } else if (this.#reader) {
      this.#settle(new ModelError("bad_stream", `The connection to ${url.host} broke during the reply: ${cause}`));
    } else {
      this.#settle(new ModelError("unavailable", `${url.host} did not answer: ${cause}`));
    }
  }

  readonly #onAbort = (): void => {
    this.#settle((this.signal.reason || new Error("The call was aborted.")) as Error);
    this.#hangUp();
  };

  #hangUp(): void {
    this.#controller?.abort(new Error("The rest of the response is not needed."));
  }

  #settle(error?: Error): void {
    if (this.#settled) return;
    this.#settled = true;
    clearTimeout(this.#linger);
    this.signal.removeEventListener("abort", this.#onAbort);
    this.onSettled(error);
  }
}
