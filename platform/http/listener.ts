import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { createServer as createSecureServer } from "node:https";
import type { AddressInfo } from "node:net";
import { ConfigError, PortInUse, Unavailable } from "../../core/errors.js";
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
    const { host, port, identity } = this.options;
    try {
      await once(this.#server.listen(port, host), "listening");
    } catch (cause) {
      const { code, message } = cause as NodeJS.ErrnoException;
      if (code === "EADDRINUSE") throw new PortInUse(`Port ${port} on ${host}, which is meant for HTTP, is in use.`);
      throw new ConfigError(`Cannot listen for HTTP on port ${port} of ${host}: ${message}`, {}, { cause });
    }
    const { address, family, port: bound } = this.#server.address() as AddressInfo;
    this.url = `${identity ? "https" : "http"}://${family === "IPv6" ? `[${address}]` : address}:${bound}`;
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
