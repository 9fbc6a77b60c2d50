import { z } from "zod";
import { check } from "../core/check.js";
import { ConfigError } from "../core/errors.js";
import { RunnelServiceDefinition } from "../gen/runnel/v1/runnel.js";
import { addressesSchema } from "../platform/rpc/addresses.js";
import { overLink } from "../platform/rpc/link-client.js";
import { Replicas } from "../platform/rpc/replicas.js";
import { clientTlsSchema, type ClientTls } from "../platform/tls/client.js";
import { Client } from "./client.js";
import type { Scope } from "./types.js";

export interface ConnectOptions {
  key: string;
  /** The default for every call. A service key needs one, here or on the call, to dispatch. */
  scope?: Scope;
  /** How long the gateway may be unavailable before a call gives up: 15 seconds unless set. */
  retrySeconds?: number;
  /** Unless set, TLS to every address but a loopback one. `{ ca }` or `{ caFile }` names a private authority. */
  tls?: ClientTls | undefined;
}

const connectionSchema = z.strictObject({
  address: addressesSchema,
  key: z
    .string("is required")
    .trim()
    .regex(/^[!-~]+$/, "must be visible ASCII characters"),
  scope: z
    .custom<Scope>(
      (scope) => !(typeof scope === "object" && scope && "tenant" in scope && !scope.tenant),
      "has an empty tenant",
    )
    .optional(),
  retrySeconds: z.number().min(0).default(15),
  tls: clientTlsSchema,
});

export function dial(address: string, options: ConnectOptions) {
  const { key, scope, retrySeconds, tls } = check(connectionSchema, { address, ...options }, "", ConfigError);
  const rpc = new Replicas("the gateway", address, { key, tls });
  const gateway = rpc.service(RunnelServiceDefinition, {
    lasting: "serveTools",
    open(client) {
      // These come by the thousand, and a gRPC call of its own costs each a fifth of all that its Run does.
      const { ask, dispatch } = overLink(RunnelServiceDefinition, client);
      return { ...client.service(RunnelServiceDefinition), ask, dispatch };
    },
  });
  return {
    rpc,
    gateway,
    key,
    scope,
    patienceMs: retrySeconds * 1000,
  };
}

/** A Client of the gateway at "host:port", or of several with commas between. It connects on the first call. */
export function connect(address: string, options: ConnectOptions): Client {
  const { rpc, ...transport } = dial(address, options);
  return new Client({ ...transport, close: () => rpc.close() });
}
