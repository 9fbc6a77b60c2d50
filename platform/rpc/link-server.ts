import { encodeMessage } from "../../core/encode.js";
import { Cancelled, InvalidArgument } from "../../core/errors.js";
import type {
  ExchangeRequest_Call as Call,
  ExchangeResponse_Reply as Reply,
  LinkServiceDefinition,
} from "../../gen/runnel/internal/v1/link.js";
import { batching } from "../batch.js";
import type { Logger } from "../logger.js";
import type { OpenCalls } from "./open-calls.js";
import type { Guard } from "./server.js";
import type { CallContext, MethodDefinition, Service, ServiceDefinition, UnaryMethod } from "./service.js";
import { statusOf } from "./status.js";

type Route = MethodDefinition & { handler: UnaryMethod; guard: Guard | undefined };

/** A service's unary methods, by the names that calls over a link give. */
export function routesTo<Definition extends ServiceDefinition>(
  definition: Definition,
  service: Service<Definition>,
  guard?: Guard,
): [string, Route][] {
  return Object.entries(definition.methods)
    .filter(([, method]) => !method.requestStream && !method.responseStream)
    .map(([name, method]) => [
      `${definition.name}/${method.name}`,
      { handler: (service[name] as UnaryMethod).bind(service), guard, ...method },
    ]);
}

class LinkedCall implements CallContext {
  #controller: AbortController | undefined;

  constructor(readonly key: string | undefined) {}

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  cancel(): void {
    (this.#controller ??= new AbortController()).abort(new Cancelled("The caller went away."));
  }
}

/** Answers unary calls in batches. Each is made with the key that the stream was opened with. */
export function linkTo(all: [string, Route][], openCalls: OpenCalls, logger: Logger): Service<LinkServiceDefinition> {
  const routes = new Map(all);

  async function answer({ id, method, request }: Call, context: LinkedCall): Promise<Reply> {
    const count = openCalls.begin();
    try {
      const route = routes.get(method);
      if (!route) throw new InvalidArgument("There is no such method here.");
      if (route.guard) await route.guard(context.key);
      const response = await route.handler(route.requestType.decode(request), context);
      return { id, response: encodeMessage(route.responseType, response), error: undefined };
    } catch (error) {
      return { id, response: new Uint8Array(), error: statusOf(error, logger) };
    } finally {
      count.open--;
    }
  }

  return {
    exchange(caller, { key } = {}) {
      const open = new Map<number, LinkedCall>();
      const send = batching<Reply>((replies) => caller.send({ replies }));
      const onReply = (reply: Reply): void => {
        open.delete(reply.id);
        send(reply, reply.response.length);
      };
      return {
        send({ calls }) {
          for (const call of calls) {
            if (call.cancel) open.get(call.id)?.cancel();
            else {
              const context = new LinkedCall(key);
              open.set(call.id, context);
              void answer(call, context).then(onReply);
            }
          }
        },
        close: () => open.forEach((context) => context.cancel()),
      };
    },
  };
}
