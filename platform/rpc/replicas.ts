import { Unavailable } from "../../core/errors.js";
import type { ClientTls } from "../tls/client.js";
import { addressesIn, isFixed } from "./addresses.js";
import { RpcClient } from "./client.js";
import { credentialsFor } from "./credentials.js";
import { ReplicaSet } from "./replica-set.js";
import type { Replica } from "./replica.js";
import type { DuplexMethod, Peer, Service, ServiceDefinition, StreamMethod, UnaryMethod } from "./service.js";

export interface ReplicasOptions {
  key: string;
  tls?: ClientTls;
  /** The name under which a health check says whether a replica can take these calls. Its readiness, unless set. */
  healthService?: string;
}

export interface Routing<Definition extends ServiceDefinition> {
  /** The service on one replica. Plain gRPC calls, unless set. */
  open?: (client: RpcClient) => Service<Definition>;
  /** Calls of one slot go to one replica while that is up. Those without a slot stay together too. */
  slotOf?: (request: unknown) => number | undefined;
  /** A two-way method whose streams stay with a replica that is shutting down, until it ends them itself. */
  lasting?: keyof Definition["methods"];
}

/**
 * Like `RpcClient`, for a service that several processes give. It moves on from one that is dead, silent or not
 * serving. It repeats no call, since only the caller knows which are safe to repeat.
 */
export class Replicas {
  readonly #target: RpcClient | ReplicaSet;

  /** `list` is "host:port,host:port", where each address of a DNS name is a replica. */
  constructor(name: string, list: string, { key, tls, healthService = "" }: ReplicasOptions) {
    const addresses = addressesIn(list);
    const dial = (address: string, given: string) => new RpcClient(name, address, key, tls, given);
    const [only = ""] = addresses;
    // An authority that cannot be read is told now, and not at the first call.
    credentialsFor(only, tls);
    this.#target =
      addresses.length === 1 && isFixed(only) ? dial(only, only) : new ReplicaSet({ addresses, healthService, dial });
  }

  service<Definition extends ServiceDefinition>(
    definition: Definition,
    { open = (client) => client.service(definition), slotOf, lasting }: Routing<Definition> = {},
  ): Service<Definition> {
    const set = this.#target;
    if (set instanceof RpcClient) return open(set);
    const methods = Object.entries(definition.methods).map(([name, { requestStream, responseStream }]) => {
      const on = <Method>(replica: Replica) => replica.serviceBy(open)[name] as Method;
      if (name === lasting)
        return [name, duplex(set, (replica) => apart(replica, (client) => open(client)[name] as DuplexMethod))];
      return [name, requestStream ? duplex(set, on) : responseStream ? stream(set, on) : unary(set, on, slotOf)];
    });
    return Object.fromEntries(methods) as Service<Definition>;
  }

  close(): void {
    this.#target.close();
  }
}

function unary(
  set: ReplicaSet,
  on: (replica: Replica) => UnaryMethod,
  slotOf: Routing<ServiceDefinition>["slotOf"],
): UnaryMethod {
  return async (request, context) => {
    let replica: Replica | undefined;
    set.open++;
    try {
      const waking = set.wake();
      if (waking) await waking;
      return await on((replica = set.choose(slotOf?.(request))))(request, context);
    } catch (error) {
      if (replica && error instanceof Unavailable) set.doubt(replica);
      throw error;
    } finally {
      set.open--;
    }
  };
}

function stream(set: ReplicaSet, on: (replica: Replica) => StreamMethod): StreamMethod {
  return async function* (request, context) {
    let replica: Replica | undefined;
    set.open++;
    try {
      await set.wake();
      yield* on((replica = set.choose()))(request, context);
    } catch (error) {
      if (replica && error instanceof Unavailable) set.doubt(replica);
      throw error;
    } finally {
      set.open--;
    }
  };
}

/** Each stream has a connection of its own, which is not closed when the replica stops serving or leaves DNS. */
function apart(replica: Replica, methodOf: (client: RpcClient) => DuplexMethod): DuplexMethod {
  return (caller, context) => {
    const client = replica.dial();
    const close = (error?: Error): void => (client.close(), caller.close(error));
    return methodOf(client)({ send: (message) => caller.send(message), close }, context);
  };
}

function duplex(set: ReplicaSet, on: (replica: Replica) => DuplexMethod): DuplexMethod {
  return (caller, context) => {
    const early: unknown[] = [];
    let peer: Peer<unknown> | undefined;
    let replica: Replica | undefined;
    let open = true;
    const end = (): void => {
      if (open) set.open--;
      open = false;
    };
    const broken = (error?: Error): void => {
      if (open && replica) set.doubt(replica);
      end();
      caller.close(error);
    };
    set.open++;
    Promise.resolve(set.wake())
      .then(() => {
        if (!open) return;
        peer = on((replica = set.choose()))({ send: (message) => caller.send(message), close: broken }, context);
        for (const message of early.splice(0)) peer.send(message);
      })
      .catch(broken);
    return {
      send: (message) => (peer ? peer.send(message) : void early.push(message)),
      close: () => (end(), peer?.close()),
    };
  };
}
