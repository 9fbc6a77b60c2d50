import * as grpc from "@grpc/grpc-js";
import { Internal, Unavailable } from "../../core/errors.js";
import { ErrorStatus } from "../../gen/runnel/internal/v1/link.js";
import type { ClientTls } from "../tls/client.js";
import { credentialsFor } from "./credentials.js";
import { CHANNEL_OPTIONS, serializerOf, STATUS_DETAILS } from "./options.js";
import type {
  DuplexMethod,
  MethodDefinition,
  Service,
  ServiceDefinition,
  StreamMethod,
  UnaryMethod,
} from "./service.js";
import { errorOf } from "./status.js";

interface Route {
  path: string;
  serialize: (request: unknown) => Buffer;
  deserialize: (data: Buffer) => unknown;
}

/** One connection, over which any service at that address is a plain object. It reconnects by itself. */
export class RpcClient {
  readonly #client: grpc.Client;
  readonly #metadata = new grpc.Metadata();
  readonly #calls = new Set<{ cancel(): void }>();
  readonly #peer: string;

  /** `name` reads like "the gateway". `authority` is the "name:port" that `address` was resolved from. */
  constructor(name: string, address: string, key?: string, tls?: ClientTls, authority = address) {
    this.#peer = `${name} at ${address}`;
    if (key) this.#metadata.set("authorization", `Bearer ${key}`);
    this.#client = new grpc.Client(address, credentialsFor(authority, tls), {
      ...CHANNEL_OPTIONS,
      "grpc.default_authority": authority,
      // An executor must be back before a restarted scheduler gives up on it.
      "grpc.initial_reconnect_backoff_ms": 50,
      "grpc.max_reconnect_backoff_ms": 400,
      "grpc.use_local_subchannel_pool": 1,
      "grpc.enable_retries": 0,
      // The key would pass through the proxy in the clear.
      "grpc.enable_http_proxy": 0,
    });
  }

  service<Definition extends ServiceDefinition>(definition: Definition): Service<Definition> {
    const methods = Object.entries(definition.methods).map(([name, method]) => [
      name,
      this.#method(definition, method),
    ]);
    return Object.fromEntries(methods) as Service<Definition>;
  }

  /** By gRPC's health check. A proxy that passes only the service's own calls on is taken to be serving. */
  async isServing(service: string, signal: AbortSignal): Promise<boolean> {
    const { Check } = (await import("grpc-health-check")).service;
    const check = this.#unary({
      path: Check!.path,
      serialize: (request) => Check!.requestSerialize(request as object),
      deserialize: (data) => Check!.responseDeserialize(data),
    });
    return check({ service }, { signal }).then(
      (reply) => (reply as { status: string }).status === "SERVING",
      (error: unknown) => error instanceof Internal,
    );
  }

  close(): void {
    for (const call of this.#calls) call.cancel();
    this.#client.close();
  }

  #method(definition: ServiceDefinition, method: MethodDefinition): UnaryMethod | StreamMethod | DuplexMethod {
    const route: Route = {
      path: `/${definition.fullName}/${method.name}`,
      serialize: serializerOf(method.requestType),
      deserialize: (data) => method.responseType.decode(data),
    };
    return method.requestStream
      ? this.#duplex(route)
      : method.responseStream
        ? this.#stream(route)
        : this.#unary(route);
  }

  #error({ code, details, metadata }: grpc.StatusObject, signal?: AbortSignal): Error {
    if (signal?.aborted) return signal.reason as Error;
    const [encoded] = metadata.get(STATUS_DETAILS);
    return errorOf(
      encoded instanceof Buffer ? ErrorStatus.decode(encoded) : { code, message: details, details: [] },
      this.#peer,
    );
  }

  /** Gives what to call when the call has ended. */
  #track(call: { cancel(): void }, signal?: AbortSignal): () => void {
    const cancel = (): void => call.cancel();
    this.#calls.add(call);
    signal?.addEventListener("abort", cancel);
    return () => {
      this.#calls.delete(call);
      signal?.removeEventListener("abort", cancel);
    };
  }

  #unary({ path, serialize, deserialize }: Route): UnaryMethod {
    return (request, { signal } = {}) =>
      new Promise((resolve, reject) => {
        signal?.throwIfAborted();
        const call = this.#client.makeUnaryRequest(
          path,
          serialize,
          deserialize,
          request,
          this.#metadata,
          (error, reply) => {
            ended();
            if (error) reject(this.#error(error, signal));
            else resolve(reply);
          },
        );
        const ended = this.#track(call, signal);
      });
  }

  #stream({ path, serialize, deserialize }: Route): StreamMethod {
    return async function* (this: RpcClient, ...[request, { signal } = {}]: Parameters<StreamMethod>) {
      signal?.throwIfAborted();
      const call = this.#client.makeServerStreamRequest(path, serialize, deserialize, request, this.#metadata);
      const ended = this.#track(call, signal);
      try {
        yield* call.on("error", () => undefined);
      } catch (error) {
        throw this.#error(error as grpc.ServiceError, signal);
      } finally {
        ended();
        call.cancel();
      }
    }.bind(this);
  }

  #duplex({ path, serialize, deserialize }: Route): DuplexMethod {
    return (caller) => {
      const call = this.#client.makeBidiStreamRequest(path, serialize, deserialize, this.#metadata);
      const ended = this.#track(call);
      call.on("data", (message) => caller.send(message));
      call.on("error", () => undefined);
      call.on("status", (status) => {
        ended();
        caller.close(
          status.code === grpc.status.OK ? new Unavailable(`${this.#peer} closed the stream.`) : this.#error(status),
        );
      });
      return { send: (message) => call.write(message), close: () => call.cancel() };
    };
  }
}
