import { unescape } from "node:querystring";
import { A2A_PROTOCOL_VERSION, AGENT_CARD_PATH, AgentCard } from "@a2a-js/sdk";
import { VersionNotSupportedError } from "@a2a-js/sdk/errors";
import { JsonRpcTransportHandler, ServerCallContext } from "@a2a-js/sdk/server";
import { Cancelled, RunNotFound } from "../../../core/errors.js";
import { fieldsOf } from "../../../core/spec/loose.js";
import type { Exchange } from "../../../platform/http/exchange.js";
import type { Route } from "../../../platform/http/listener.js";
import type { Logger } from "../../../platform/logger.js";
import type { GatewayService, LogService } from "../../../platform/rpc/services.js";
import { Calls } from "./calls.js";
import { cardOf } from "./card.js";
import { Peer } from "./peer.js";
import { refusalOf } from "./refusals.js";

export interface A2aRouteOptions {
  gateway: GatewayService;
  /** For cards alone. */
  log: LogService;
  logger: Logger;
  /** The aliases that are served. */
  agents: readonly string[];
  /** As clients reach the listener. Each request's own Host unless set. */
  url: string | undefined;
}

const PREFIX = "/a2a/";

/** Every request is read back, so the key must be able to. Asking first keeps a stranger's body out of memory. */
async function mustHaveKey(gateway: GatewayService, exchange: Exchange): Promise<void> {
  await gateway.status({ scope: undefined, runId: "" }, exchange).catch((error: unknown) => {
    if (!(error instanceof RunNotFound)) throw error;
  });
}

async function answer({ gateway, logger }: A2aRouteOptions, exchange: Exchange, peer: Peer): Promise<void> {
  let id: unknown = null;
  function refusal(thrown: unknown) {
    const { aborted, reason } = exchange.signal as { aborted: boolean; reason: unknown };
    const cause = !aborted ? thrown : reason instanceof DOMException ? new Cancelled("The caller left.") : reason;
    const { status, error } = refusalOf(cause, logger);
    return { status, body: { jsonrpc: "2.0", id, error } };
  }
  async function* orRefusal(first: unknown, rest: AsyncGenerator<unknown>) {
    try {
      yield first;
      yield* rest;
    } catch (error) {
      yield refusal(error).body;
    }
  }

  try {
    await mustHaveKey(gateway, exchange);
    const request = fieldsOf(await exchange.readJson());
    id = request.id ?? null;
    // A request with no version is of A2A 0.3.
    if (!/^1\.0(?:\.|$)/.test(exchange.header("a2a-version")))
      throw new VersionNotSupportedError(
        `Send the header A2A-Version: ${A2A_PROTOCOL_VERSION}, the one that is served.`,
      );
    const response = await new JsonRpcTransportHandler(peer).handle(request, new ServerCallContext());
    if (Symbol.asyncIterator in response)
      return await exchange.events(orRefusal((await response.next()).value, response));
    if (peer.failure) throw peer.failure as Error;
    exchange.json(200, response);
  } catch (error) {
    if (exchange.response.headersSent) throw error;
    const { status, body } = refusal(error);
    exchange.json(status, body);
  }
}

async function showCard({ logger }: A2aRouteOptions, exchange: Exchange, card: Promise<AgentCard>): Promise<void> {
  try {
    exchange.json(200, AgentCard.toJSON(await card));
  } catch (error) {
    // The cause can name the services behind the gateway, and this caller has shown no key.
    logger.warn({ err: error }, "an agent card could not be made");
    exchange.json(503, { message: "The card cannot be had now. Try again." });
  }
}

/** Each served alias has its card, and its JSON-RPC endpoint, under `/a2a/<alias>/`. */
export function a2aRoute(options: A2aRouteOptions): Route {
  const { gateway, log, agents } = options;
  return {
    prefix: PREFIX,
    async handle(exchange, rest) {
      const [segment = "", ...below] = rest.split("/");
      const [alias, path, { method, socket }] = [unescape(segment), below.join("/"), exchange.request];
      const expected = path === AGENT_CARD_PATH ? "GET" : "POST";
      if (!agents.includes(alias) || (path && path !== AGENT_CARD_PATH))
        return exchange.json(404, { message: "No agent is served at this path." });
      if (method !== expected) {
        exchange.response.setHeader("allow", expected);
        return exchange.json(405, { message: `This path takes a ${expected}.` });
      }
      const base = options.url ?? `${"encrypted" in socket ? "https" : "http"}://${exchange.header("host")}`;
      const card = () => cardOf(log, alias, `${base.replace(/\/$/, "")}${PREFIX}${encodeURIComponent(alias)}/`);
      if (path) return showCard(options, exchange, card());
      await answer(options, exchange, new Peer((tenant) => new Calls(gateway, exchange, alias, tenant), card));
    },
  };
}
