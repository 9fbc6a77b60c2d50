import { encodeMessage, type MessageType } from "../../core/encode.js";
import { AccessDenied, InvalidArgument, LimitExceeded, Unauthenticated, Unavailable } from "../../core/errors.js";
import { MIB } from "../../core/limits.js";
import type {
  ExchangeRequest_Call as Call,
  ExchangeResponse_Reply as Reply,
  LinkServiceDefinition,
} from "../../gen/runnel/internal/v1/link.js";
import { batching } from "../batch.js";
import type { Logger } from "../logger.js";
import { MESSAGE_BYTES_MAX } from "./options.js";
import type { Service, ServiceDefinition, UnaryMethod } from "./service.js";
import { errorOf, statusOf } from "./status.js";

type Link = Service<LinkServiceDefinition>;

/** Answers a service's unary calls in batches. */
export function linkTo<Definition extends ServiceDefinition>(
  definition: Definition,
  service: Service<Definition>,
  logger: Logger,
): Link {
  const methods = new Map(
    Object.entries(definition.methods).map(([name, method]) => [
      method.name,
      { ...method, handler: (service[name] as UnaryMethod).bind(service) },
    ]),
  );

  async function answer({ id, method: name, request }: Call): Promise<Reply> {
    try {
      const method = methods.get(name);
      if (!method) throw new InvalidArgument(`${definition.fullName} has no method ${name}.`);
      const response = await method.handler(method.requestType.decode(request));
      return { id, response: encodeMessage(method.responseType, response), error: undefined };
    } catch (error) {
      return { id, response: new Uint8Array(), error: statusOf(error, logger) };
    }
  }

  return {
    exchange(caller) {
      const send = batching<Reply>((replies) => caller.send({ replies }));
      return {
        send({ calls }) {
          for (const call of calls) void answer(call).then((reply) => send(reply, reply.response.length));
        },
        close: () => undefined,
      };
    },
  };
}

interface Pending {
  type: MessageType<unknown>;
  resolve(response: unknown): void;
  reject(error: Error): void;
}

/** The service at the other end of a link. When the stream breaks its calls fail, and the next opens another. */
export function overLink<Definition extends ServiceDefinition>(
  definition: Definition,
  link: Link,
): Service<Definition> {
  let stream: { pending: Map<number, Pending>; send(call: Call, bytes: number): void } | undefined;
  let lastId = 0;

  function open(): NonNullable<typeof stream> {
    const pending = new Map<number, Pending>();
    const peer = link.exchange({
      send({ replies }) {
        for (const { id, response, error } of replies) {
          const call = pending.get(id);
          pending.delete(id);
          if (error) call?.reject(errorOf(error, definition.fullName));
          else call?.resolve(call.type.decode(response));
        }
      },
      close(error = new Unavailable("The link was closed.")) {
        stream = undefined;
        // Whatever broke the stream says nothing against any one of its calls, unless the key was refused.
        const refused = error instanceof Unauthenticated || error instanceof AccessDenied;
        const broken =
          refused || error instanceof Unavailable ? error : new Unavailable(error.message, {}, { cause: error });
        for (const call of pending.values()) call.reject(broken);
        pending.clear();
      },
    });
    return { pending, send: batching<Call>((calls) => peer.send({ calls })) };
  }

  const methods = Object.entries(definition.methods).map(([name, method]): [string, UnaryMethod] => [
    name,
    (message) =>
      new Promise((resolve, reject) => {
        const request = encodeMessage(method.requestType, message);
        if (request.length > MESSAGE_BYTES_MAX - MIB) {
          throw new LimitExceeded(`A call of ${request.length} bytes is too large for a link.`, {
            limit: "messageBytes",
          });
        }
        stream ??= open();
        stream.pending.set(++lastId, { type: method.responseType, resolve, reject });
        stream.send({ id: lastId, method: method.name, request }, request.length);
      }),
  ]);
  return Object.fromEntries(methods) as Service<Definition>;
}
