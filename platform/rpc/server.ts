import type { EventEmitter } from "node:events";
import { createServer, type Server, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import * as grpc from "@grpc/grpc-js";
import { Cancelled, Unavailable } from "../../core/errors.js";
import { ErrorStatus } from "../../gen/runnel/internal/v1/link.js";
import { listen } from "../listen.js";
import type { Logger } from "../logger.js";
import { pause } from "../retry.js";
import { presenting, type Identity } from "../tls/server.js";
import { Health } from "./health.js";
import { OpenCalls } from "./open-calls.js";
import { CHANNEL_OPTIONS, serializerOf, STATUS_DETAILS } from "./options.js";
import type { CallContext, DuplexMethod, Service, ServiceDefinition, StreamMethod, UnaryMethod } from "./service.js";
import { statusOf } from "./status.js";

/** Throws unless the key may use the service. On a two-way stream it is asked for every message. */
export type Guard = (key: string | undefined) => void | Promise<void>;

/** Two of the health checks that a `ReplicaSet` makes. */
const NOTICE_MS = 1000;

type Call = Pick<grpc.ServerUnaryCall<unknown, unknown>, "metadata" | "cancelled"> & EventEmitter;

class ServerContext implements CallContext {
  readonly key: string | undefined;
  readonly #call: Call;
  #controller: AbortController | undefined;
  #done = false;

  constructor(call: Call) {
    this.#call = call;
    this.key = /^bearer +(.+)$/i.exec(String(call.metadata.get("authorization")[0]))?.[1];
  }

  get trace(): CallContext["trace"] {
    const [traceparent] = this.#call.metadata.get("traceparent");
    return traceparent
      ? { traceparent: String(traceparent), tracestate: this.#call.metadata.get("tracestate").join(",") }
      : undefined;
  }

  /** Made on demand, since most calls never wait. */
  get signal(): AbortSignal {
    if (!this.#controller) {
      const controller = (this.#controller = new AbortController());
      const abort = (): void => void (this.#done || controller.abort(new Cancelled("The caller went away.")));
      if (this.#call.cancelled) abort();
      else this.#call.once("cancelled", abort);
    }
    return this.#controller.signal;
  }

  done(): void {
    this.#done = true;
  }
}

/** A gRPC server with health checks, for services that are plain objects. */
export class RpcServer {
  readonly grpc = new grpc.Server(CHANNEL_OPTIONS);
  readonly health = new Health(this.grpc);
  readonly calls = new OpenCalls();
  readonly #listener: Server;
  readonly #early: Socket[] = [];
  readonly #logger: Logger;
  #injector: grpc.ConnectionInjector | undefined;

  #accept = (socket: Socket): void => void this.#early.push(socket.on("error", () => socket.destroy()));

  /** With an `identity` it speaks only TLS. */
  constructor(logger: Logger, identity?: Identity) {
    this.#logger = logger;
    // Not `pauseOnConnect`: HTTP/2 takes over what a socket has buffered, but never starts one that is not reading.
    const accept = (socket: Socket): void => this.#accept(socket);
    this.#listener = identity
      ? presenting(createTlsServer({ noDelay: true, ALPNProtocols: ["h2"] }, accept), identity, logger)
      : createServer({ noDelay: true }, accept);
  }

  /** Takes the port before anything slow starts, so that a port in use is told at once. Gives "host:port". */
  listen(host: string, port: number): Promise<string> {
    return listen(this.#listener, host, port, "--port");
  }

  /** Starts to answer, once every service has been added. */
  serve(): void {
    const injector = (this.#injector = this.grpc.createConnectionInjector(grpc.ServerCredentials.createInsecure()));
    this.#accept = (socket) => injector.injectConnection(socket);
    for (const socket of this.#early.splice(0)) if (!socket.destroyed) injector.injectConnection(socket);
    this.health.start();
  }

  add<Definition extends ServiceDefinition>(definition: Definition, service: Service<Definition>, guard?: Guard): void {
    for (const [name, method] of Object.entries(definition.methods)) {
      const handler = (service[name] as (...args: unknown[]) => unknown).bind(service);
      const [type, handle] = method.requestStream
        ? ["bidi", this.#duplex(handler as DuplexMethod, guard)]
        : method.responseStream
          ? ["serverStream", this.#stream(handler as StreamMethod, guard)]
          : ["unary", this.#unary(handler as UnaryMethod, guard)];
      this.grpc.register(
        `/${definition.fullName}/${method.name}`,
        handle as grpc.handleUnaryCall<unknown, unknown>,
        serializerOf(method.responseType),
        (data) => method.requestType.decode(data),
        type,
      );
    }
    this.health.add(definition.fullName);
  }

  /** Says that it is not ready, serves on until callers have noticed, and gives the calls then open `drainMs` to end. */
  async drain(drainMs: number, streamsMs = drainMs): Promise<void> {
    this.health.stop();
    if (!this.#injector) return;
    await pause(Math.min(NOTICE_MS, drainMs));
    // GOAWAY: a caller behind a load balancer makes its next call over a new connection.
    this.#injector.drain(streamsMs + NOTICE_MS);
    await this.calls.answered(drainMs);
  }

  /** Calls in flight end as UNAVAILABLE, which callers retry. */
  close(): void {
    this.health.stop();
    this.#listener.close();
    for (const socket of this.#early) socket.destroy();
    this.grpc.forceShutdown();
  }

  #failure(error: unknown): grpc.ServerErrorResponse {
    const status = statusOf(error, this.#logger);
    const metadata = new grpc.Metadata();
    metadata.set(STATUS_DETAILS, serializerOf(ErrorStatus)(status));
    return { name: "Error", message: status.message, code: status.code, details: status.message, metadata };
  }

  #unary(handler: UnaryMethod, guard: Guard | undefined) {
    return async (call: grpc.ServerUnaryCall<unknown, unknown>, reply: grpc.sendUnaryData<unknown>): Promise<void> => {
      const context = new ServerContext(call);
      const count = this.calls.begin();
      try {
        if (guard) await guard(context.key);
        reply(null, await handler(call.request, context));
      } catch (error) {
        reply(this.#failure(error));
      }
      count.open--;
      context.done();
    };
  }

  #stream(handler: StreamMethod, guard: Guard | undefined) {
    return async (call: grpc.ServerWritableStream<unknown, unknown>): Promise<void> => {
      const context = new ServerContext(call);
      let written = (): void => undefined;
      context.signal.addEventListener("abort", () => written());
      try {
        if (guard) await guard(context.key);
        for await (const message of handler(call.request, context)) {
          if (call.cancelled) break;
          // One message at a time, so that a reader who stops reading holds no more than that.
          await new Promise<void>((resolve) => call.write(message, (written = resolve)));
        }
        call.end();
      } catch (error) {
        call.emit("error", this.#failure(error));
      }
      context.done();
    };
  }

  #duplex(handler: DuplexMethod, guard: Guard | undefined) {
    return (call: grpc.ServerDuplexStream<unknown, unknown>): void => {
      const { key } = new ServerContext(call);
      let open = true;
      let service: ReturnType<DuplexMethod> | undefined;
      const close = (error?: unknown): void => {
        if (!open) return;
        open = false;
        call.emit("error", this.#failure(error ?? new Unavailable("The stream was closed.")));
        service?.close();
      };
      let handled = Promise.resolve();
      call.on("data", (message) => {
        handled = handled
          .then(() => guard?.(key))
          .then(() => {
            if (open)
              (service ??= handler({ send: (reply) => open && call.write(reply), close }, { key })).send(message);
          })
          .catch(close);
      });
      for (const event of ["end", "cancelled"]) call.once(event, () => void handled.then(() => close()));
    };
  }
}
