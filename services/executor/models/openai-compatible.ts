import { z } from "zod";
import { check } from "../../../core/check.js";
import { ConfigError } from "../../../core/errors.js";
import type { ModelClient } from "../../../core/model.js";
import { ChatDecoder } from "./chat/decoder.js";
import { DIALECT_NAMES, DIALECTS, dialectOfHost, type DialectName } from "./chat/dialect.js";
import { encodeRequest } from "./chat/request.js";
import { endpointOf, endpointShape, type EndpointOptions } from "./endpoint.js";
import { exchange } from "./exchange.js";

export interface OpenaiCompatibleOptions extends EndpointOptions {
  /** Whose rules requests follow. Chosen by the host name unless set, so set it behind a proxy. */
  dialect?: DialectName | undefined;
  /** `false` for a server that refuses to be sent its own reasoning back. */
  sendReasoning?: boolean | undefined;
}

const optionsSchema = z.strictObject({
  ...endpointShape,
  dialect: z.enum(DIALECT_NAMES).optional(),
  sendReasoning: z.boolean().default(true),
});

/** A client of any server that speaks OpenAI's Chat Completions. */
export function openaiCompatible(given: OpenaiCompatibleOptions): ModelClient {
  const options = check(optionsSchema, given, "openaiCompatible", ConfigError);
  const { apiKey, models, sendReasoning } = options;
  const endpoint = endpointOf(options, "/chat/completions", apiKey ? { authorization: `Bearer ${apiKey}` } : {});
  const dialect = DIALECTS[options.dialect ?? dialectOfHost(endpoint.url.hostname)];
  return {
    models,
    async call(request, call) {
      const origin = `${endpoint.id}/${request.model}`;
      const { maxOutputTokens } = request.settings;
      const decoder = new ChatDecoder({ origin, maxOutputTokens, onDelta: (delta) => call.onDelta(delta) });
      return exchange(endpoint, encodeRequest(request, { dialect, origin, sendReasoning }), decoder, call.signal);
    },
  };
}
