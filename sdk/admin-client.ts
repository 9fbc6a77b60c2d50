import assert from "node:assert";
import { plain, type Plain } from "../core/views/plain.js";
import type * as api from "../gen/runnel/v1/runnel.js";
import { OPTIONS } from "./requests.js";
import type { SubscriberCredentials } from "./subscribe.js";
import type { Transport } from "./transport.js";
import type * as sdk from "./types.js";

export type Subscriber = Plain<api.Subscriber>;

export interface SubscriberOptions {
  /** Unique among the tenant's subscribers. */
  name: string;
  /** A tenant key's own, unless set. */
  tenant?: string;
  allTenants?: boolean;
  /** Leaves out the Commits that are stored already. */
  onlyNew?: boolean;
  /** How many Commits may be unacknowledged: 1 unless set. With more, a redelivery can be out of order. */
  inFlight?: number;
  /** How long until a Commit that is not acknowledged is delivered again: 30 unless set. */
  ackSeconds?: number;
  signal?: AbortSignal;
}

export function present<Value>(value: Value | undefined): Value {
  assert(value !== undefined, "the gateway's reply is empty");
  return value;
}

/** The calls of a Client that say who may use a deployment. */
export class AdminClient {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Makes a tenant key or a service key. It is not retried, as each try would make another. */
  async createKey(
    options: {
      name?: string;
      tenant?: string;
      service?: boolean;
      permissions?: sdk.Permission[];
      signal?: AbortSignal;
    } = {},
  ): Promise<sdk.Key & { secret: string }> {
    const t = this.#transport;
    const { key, secret } = await t.gateway.createKey(OPTIONS.createKey(options), t.contextOf(options));
    return { ...plain(present(key)), secret };
  }

  async listKeys(options: { signal?: AbortSignal } = {}): Promise<sdk.Key[]> {
    const t = this.#transport;
    return plain((await t.call(options, (call) => t.gateway.listKeys({}, call))).keys);
  }

  async revokeKey(id: string, options: { signal?: AbortSignal } = {}): Promise<void> {
    const t = this.#transport;
    await t.call(options, (call) => t.gateway.revokeKey({ id }, call));
  }

  /** Makes a durable consumer of Commits, with credentials for `subscribe`. It is not retried, as they are shown once. */
  async createSubscriber(options: SubscriberOptions): Promise<Subscriber & { credentials: SubscriberCredentials }> {
    const t = this.#transport;
    const made = await t.gateway.createSubscriber(OPTIONS.createSubscriber(options), t.contextOf(options));
    return { ...plain(present(made.subscriber)), credentials: present(made.credentials) };
  }

  async listSubscribers(options: { signal?: AbortSignal } = {}): Promise<Subscriber[]> {
    const t = this.#transport;
    return plain((await t.call(options, (call) => t.gateway.listSubscribers({}, call))).subscribers);
  }

  async removeSubscriber(id: string, options: { signal?: AbortSignal } = {}): Promise<void> {
    const t = this.#transport;
    await t.call(options, (call) => t.gateway.removeSubscriber({ id }, call));
  }
}
