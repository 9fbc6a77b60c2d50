import type { Dispatcher } from "undici";
import { messageOf } from "../../core/check.js";
import { AccessDenied, InvalidArgument } from "../../core/errors.js";
import type { HttpOptions } from "./options.js";
import { followRedirects } from "./redirects.js";

/** Who chose the URL. A Spec's, a model's and a remote server's count as a tenant's. */
export type Source = "operator" | "tenant";

export interface EgressInit extends RequestInit {
  /** Called as each request is about to be written. A failure before the first call had no effect. */
  onSend?: () => void;
  /** How long the server may be silent: 300 unless set, and without end if 0. */
  idleSeconds?: number;
  /** A redirect that it refuses is given back as the response. */
  mayFollow?: (url: URL, status: number) => boolean;
}

export type Fetch = (input: string | URL | Request, init?: EgressInit) => Promise<Response>;

const connections = () => import("./dispatcher.js");

/** The one way out over HTTP. It loads and opens nothing until it is used, and idle connections keep no process alive. */
export class Egress {
  readonly #dispatchers: Partial<Record<Source, Promise<Dispatcher>>> = {};

  constructor(private readonly options: HttpOptions = {}) {}

  /** Follows no redirect. Each source has its own connections, so a tenant never gets one of the operator's. */
  dispatcher(source: Source): Promise<Dispatcher> {
    return (this.#dispatchers[source] ??= connections().then(({ createDispatcher }) =>
      createDispatcher(source === "tenant", this.options),
    ));
  }

  /** The standard `fetch`, which rejects with `AccessDenied` for an address or a redirect that is refused. */
  fetch(source: Source): Fetch {
    return async (input, { onSend, mayFollow, idleSeconds, ...init } = {}) => {
      const given = input instanceof Request ? input : undefined;
      const url = new URL(input instanceof Request ? input.url : input);
      if (!/^https?:$/.test(url.protocol)) throw new InvalidArgument("Only http and https URLs can be fetched.");
      const { noticingSends, waitingFor } = await connections();
      let dispatcher = await this.dispatcher(source);
      if (onSend) dispatcher = noticingSends(dispatcher, onSend);
      if (idleSeconds !== undefined) dispatcher = waitingFor(dispatcher, idleSeconds);
      const send = (to: typeof input, options: RequestInit) =>
        fetch(to, { ...options, dispatcher } as unknown as RequestInit).catch((error: Error) => {
          throw error?.cause instanceof AccessDenied ? error.cause : error;
        });
      if ((init.redirect ?? given?.redirect ?? "follow") !== "follow") return send(input, init);

      const request = new Request(input, { ...init, signal: null });
      const { method, headers } = request;
      const body = request.body ? await request.arrayBuffer() : undefined;
      const signal = init.signal ?? given?.signal;
      return followRedirects(
        { url, method, headers, body },
        ({ url, ...hop }) => send(url, { ...hop, signal, redirect: "manual" }),
        mayFollow,
      );
    };
  }
}

/** `fetch` says only "fetch failed" or "terminated", and keeps the reason in `cause`. */
export const reasonOf = (error: unknown): string =>
  messageOf(error instanceof TypeError && error.cause ? error.cause : error);
