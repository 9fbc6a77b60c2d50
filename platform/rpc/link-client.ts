import { encodeMessage, type MessageType } from "../../core/encode.js";
import { AccessDenied, LimitExceeded, Unauthenticated, Unavailable } from "../../core/errors.js";
import { MIB } from "../../core/limits.js";
import {
  LinkServiceDefinition,
  type ExchangeRequest,
  type ExchangeRequest_Call as Call,
  type ExchangeResponse,
} from "../../gen/runnel/internal/v1/link.js";
import { batching } from "../batch.js";
import type { RpcClient } from "./client.js";
import { MESSAGE_BYTES_MAX } from "./options.js";
import type { Peer, Service, ServiceDefinition, UnaryMethod } from "./service.js";
import { errorOf } from "./status.js";

/** An open stream keeps its process alive, so one that has had no call for this long is closed. */
const IDLE_MS = 250;
const NO_REQUEST = new Uint8Array();

interface Pending {
  type: MessageType<unknown>;
  resolve(response: unknown): void;
  reject(error: Error): void;
}

/** One stream of a link, and the calls that wait on it. */
class Exchange {
  closed = false;
  readonly #pending = new Map<number, Pending>();
  readonly #peer: Peer<ExchangeRequest>;
  readonly #send = batching<Call>((calls) => this.closed || this.#peer.send({ calls }));
  readonly #idle: NodeJS.Timeout;
  #lastId = 0;

  constructor(link: Service<LinkServiceDefinition>) {
    this.#peer = link.exchange({ send: (response) => this.#onReplies(response), close: (error) => this.#close(error) });
    this.#idle = setTimeout(() => this.#pending.size === 0 && this.#close(), IDLE_MS);
  }

  /** Gives the call's id. */
  call(method: string, request: Uint8Array, pending: Pending): number {
    this.#pending.set(++this.#lastId, pending);
    this.#send({ id: this.#lastId, method, request, cancel: false }, request.length);
    return this.#lastId;
  }

  cancel(id: number, reason: Error): void {
    this.#take(id)?.reject(reason);
    this.#send({ id, method: "", request: NO_REQUEST, cancel: true });
  }

  #take(id: number): Pending | undefined {
    const pending = this.#pending.get(id);
    this.#pending.delete(id);
    if (this.#pending.size === 0 && !this.closed) this.#idle.refresh();
    return pending;
  }

  #onReplies({ replies }: ExchangeResponse): void {
    for (const { id, response, error } of replies) {
      const pending = this.#take(id);
      if (error) pending?.reject(errorOf(error, "the other end of a link"));
      else pending?.resolve(pending.type.decode(response));
    }
  }

  #close(error: Error = new Unavailable("The link was closed.")): void {
    if (this.closed) return;
    this.closed = true;
    clearTimeout(this.#idle);
    this.#peer.close();
    // Whatever broke the stream says nothing against any one of its calls, unless the key was refused.
    const kept = error instanceof Unauthenticated || error instanceof AccessDenied || error instanceof Unavailable;
    const broken = kept ? error : new Unavailable(error.message, {}, { cause: error });
    for (const pending of this.#pending.values()) pending.reject(broken);
    this.#pending.clear();
  }
}

/** A service's unary methods over a link. When the stream breaks its calls fail, and the next opens another. */
export function overLink<Definition extends ServiceDefinition>(
  definition: Definition,
  client: RpcClient,
): Service<Definition> {
  const link = client.service(LinkServiceDefinition);
  let current: Exchange | undefined;

  const methods = Object.entries(definition.methods).map(([name, method]): [string, UnaryMethod] => {
    const route = `${definition.name}/${method.name}`;
    const call: UnaryMethod = (message, { signal } = {}) => {
      let cancel = (): void => undefined;
      const reply = new Promise((resolve, reject) => {
        signal?.throwIfAborted();
        const request = encodeMessage(method.requestType, message);
        if (request.length > MESSAGE_BYTES_MAX - MIB) {
          throw new LimitExceeded(`A call of ${request.length} bytes is too large for a link.`, {
            limit: "messageBytes",
          });
        }
        const exchange = (current = current && !current.closed ? current : new Exchange(link));
        const id = exchange.call(route, request, { type: method.responseType, resolve, reject });
        if (signal) signal.addEventListener("abort", (cancel = () => exchange.cancel(id, signal.reason as Error)));
      });
      return signal ? reply.finally(() => signal.removeEventListener("abort", cancel)) : reply;
    };
    return [name, call];
  });
  return Object.fromEntries(methods) as Service<Definition>;
}
