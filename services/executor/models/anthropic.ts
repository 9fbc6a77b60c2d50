import { z } from "zod";
import { check } from "../../../core/check.js";
import { ConfigError } from "../../../core/errors.js";
import type { ModelClient } from "../../../core/model.js";
import { clientOf, providerOptions, type ProviderOptions } from "./client.js";
import { endpointOf } from "./endpoint.js";
import { withEnvironment } from "./environment.js";
import { MessagesReply } from "./messages-reply.js";
import { messagesRequest, prefixOf } from "./messages-request.js";

export interface AnthropicOptions extends ProviderOptions {
  /** What comes before `/v1/messages`. If left out, `ANTHROPIC_BASE_URL` and `ANTHROPIC_API_KEY` are read. */
  baseUrl?: string | undefined;
  /** How long the provider keeps a prompt in its cache. `5m` by default. */
  cache?: "5m" | "1h" | "none";
  /** The `anthropic-version` header. `2023-06-01` by default. */
  version?: string;
}

const optionsSchema = providerOptions.extend({
  cache: z.enum(["5m", "1h", "none"]).default("5m"),
  version: z.iso.date().default("2023-06-01"),
});

/** A client of Anthropic's Messages protocol. */
export function anthropic(options: AnthropicOptions = {}): ModelClient {
  const checked = check(optionsSchema, withEnvironment("ANTHROPIC", options), "anthropic", ConfigError);
  const { apiKey, baseUrl, cache, version } = checked;
  const path = /\/v1\/*$/.test(new URL(baseUrl).pathname) ? "/messages" : "/v1/messages";
  const endpoint = endpointOf(checked, path, apiKey ? { "x-api-key": apiKey } : {});
  endpoint.headers["anthropic-version"] ??= version;
  const client = clientOf(checked, endpoint, {
    boundTo: prefixOf,
    body: (request, origin) => messagesRequest(request, origin, cache),
    decoder: (request, origin, call) => new MessagesReply(endpoint, request, origin, call, cache),
  });
  return { ...client, prefers: (model) => model.startsWith("claude") };
}
