import { z } from "zod";
import type { ModelCall, ModelClient, ModelReply, ModelRequest } from "../../../core/model.js";
import { contextTokensOf, providerAt } from "../../../platform/price-list.js";
import { endpointOptions, type Endpoint } from "./endpoint.js";
import { refusedIn, stateAfter, withoutRefused, type Refused } from "./refusals.js";
import { requestReply, type ReplyDecoder } from "./response.js";
import { originOf } from "./state.js";

/** What every provider's client takes. */
export interface ProviderOptions {
  apiKey?: string | undefined;
  /** The model names that it serves; any name if left out. */
  models?: readonly string[];
  /** Whose list prices apply, such as `openai`. Chosen by the host of `baseUrl`, so set it behind a proxy. */
  provider?: string;
  /** Sent with every request, and treated as secrets. */
  headers?: Record<string, string>;
  /** How long the server may send no bytes at all. 600 by default. */
  idleSeconds?: number;
}

export const providerOptions = endpointOptions.extend({
  models: z.array(z.string().min(1)).min(1, "must name a model, or be left out to serve any").optional(),
  provider: z
    .string()
    .regex(/^[a-z][a-z0-9_.-]{0,63}$/, "must be a short name in lower case, such as openai")
    .optional(),
});

export interface Protocol {
  /** What a reply's reasoning is valid with, besides its server and model. */
  boundTo?(request: ModelRequest): string;
  /** The same arguments always give the same bytes. */
  body(request: ModelRequest, origin: string): string;
  decoder(request: ModelRequest, origin: string, call: ModelCall): ReplyDecoder;
}

export function clientOf(
  options: z.output<typeof providerOptions>,
  endpoint: Endpoint,
  protocol: Protocol,
): ModelClient {
  const provider = options.provider ?? providerAt(endpoint.url);
  return {
    models: options.models,
    provider,
    contextTokens: (model) => contextTokensOf(provider, model),
    call: (request, call) => callWith(protocol, endpoint, request, call),
  };
}

async function callWith(
  protocol: Protocol,
  endpoint: Endpoint,
  request: ModelRequest,
  call: ModelCall,
): Promise<ModelReply> {
  const origin = originOf(endpoint.url, request.model, protocol.boundTo?.(request));
  const refused: Refused[] = [];
  const bodyNow = () =>
    protocol.body({ ...request, messages: withoutRefused(request.messages, refused, origin) }, origin);
  for (let body = bodyNow(); ;) {
    try {
      const reply = await requestReply(endpoint, body, call, protocol.decoder(request, origin, call));
      if (refused.length > 0) reply.providerState = stateAfter(refused, origin, reply.providerState);
      return reply;
    } catch (error) {
      const sent = body;
      const more = refusedIn(error);
      refused.push(...more);
      if (more.length === 0 || (body = bodyNow()) === sent) throw error;
    }
  }
}
