import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { Unavailable } from "../../core/errors.js";
import { listen } from "../listen.js";
import type { Logger } from "../logger.js";
import { presenting, type Identity } from "../tls/server.js";
import { Exchange } from "./exchange.js";

/** Answers every request whose path begins with `prefix`. */
export interface Route {
  prefix: string;
  handle(exchange: Exchange, rest: string): Promise<void>;
}

export interface ListenerOptions {
  host: string;
  port: number;
  /** How a user chooses the port, for the error that says it is in use. */
  setting?: string;
  identity: Identity | undefined;
  logger: Logger;
}

/** Longer than a load balancer's usual minute, so that it is the one to close an idle connection. */
const KEEP_ALIVE_MS = 75_000;
const CLOSE_MS = 1000;

/** An HTTP port, with TLS if it has an identity. */
export class HttpListener {
  url = "";
  readonly #server: Server;
  readonly #open = new Map<AbortController, Promise<void>>();

  constructor(
    private readonly options: ListenerOptions,
    private readonly routes: readonly Route[],
  ) {
    const { identity, logger } = options;
    this.#server = identity ? presenting(createSecureServer(), identity, logger) : createServer();
    this.#server.keepAliveTimeout = KEEP_ALIVE_MS;
    this.#server.on("request", (request: IncomingMessage, response: ServerResponse) => {
      const ending = new AbortController();
      response.once("close", () => ending.abort());
      const exchange = new Exchange(request, response, ending.signal);
      this.#open.set(
        ending,
        this.#answer(exchange).finally(() => this.#open.delete(ending)),
      );
    });
  }

  async listen(): Promise<this> {
    const { host, port, identity, setting = "RUNNEL_HTTP_PORT or `a2a.port`" } = this.options;
    this.url = `${identity ? "https" : "http"}://${await listen(this.#server, host, port, setting)}`;
    return this;
  }

  /** Requests that are waiting for something are told to come again, and the rest get a moment to end. */
  async close(): Promise<void> {
    this.#server.close();
    for (const ending of this.#open.keys()) ending.abort(new Unavailable("The gateway is shutting down. Try again."));
    const late = setTimeout(() => this.#server.closeAllConnections(), CLOSE_MS);
    await Promise.race([Promise.all(this.#open.values()), once(this.#server, "close")]);
    this.#server.closeIdleConnections();
    late.unref();
  }

  async #answer(exchange: Exchange): Promise<void> {
    const [path = ""] = (exchange.request.url ?? "").split("?");
    const route = this.routes.find(({ prefix }) => path.startsWith(prefix));
    try {
      if (route) await route.handle(exchange, path.slice(route.prefix.length));
      else exchange.json(404, { message: "Nothing is served at this path." });
    } catch (error) {
      if (!exchange.signal.aborted) this.options.logger.error({ err: error }, "a request failed unexpectedly");
      exchange.response.destroy();
    }
  }
}
