import { z } from "zod";
import { check } from "../../../core/check.js";
import { ConfigError } from "../../../core/errors.js";
import type { ModelClient } from "../../../core/model.js";
import { DIALECTS, dialectAt, type DialectName } from "./chat-dialect.js";
import { ChatReply } from "./chat-reply.js";
import { chatRequest } from "./chat-request.js";
import { originOf } from "./chat-state.js";
import { endpointOf, endpointOptions } from "./endpoint.js";
import { requestReply } from "./response.js";

export interface OpenAICompatibleOptions {
  /** What comes before `/chat/completions`, such as `http://localhost:11434/v1`. */
  baseUrl: string;
  apiKey?: string | undefined;
  /** The model names that it serves; any name if left out. */
  models?: readonly string[];
  /** Sent with every request, and treated as secrets. */
  headers?: Record<string, string>;
  /** How long the server may send no bytes at all. 600 by default. */
  idleSeconds?: number;
  /** Whose rules requests follow. Chosen by the host of `baseUrl`, so set it behind a proxy. */
  dialect?: DialectName;
  /** Set it to false for a server that refuses to be sent its own reasoning back. */
  sendReasoning?: boolean;
}

const optionsSchema = endpointOptions.extend({
  models: z.array(z.string().min(1)).min(1, "must name a model, or be left out to serve any").optional(),
  dialect: z.enum(Object.keys(DIALECTS) as DialectName[]).optional(),
  sendReasoning: z.boolean().default(true),
});

/** A client of any server that speaks OpenAI's Chat Completions protocol. */
export function openaiCompatible(options: OpenAICompatibleOptions): ModelClient {
  const checked = check(optionsSchema, options, "openaiCompatible", ConfigError);
  const { apiKey, models, sendReasoning } = checked;
  const endpoint = endpointOf(checked, "/chat/completions", apiKey ? { authorization: `Bearer ${apiKey}` } : {});
  const dialect = DIALECTS[checked.dialect ?? dialectAt(endpoint.url.hostname)];
  return {
    models,
    async call(request, call) {
      const target = { dialect, sendReasoning, origin: originOf(endpoint.url, request.model) };
      const reply = new ChatReply(endpoint, target, request.settings.maxOutputTokens, call);
      return requestReply(endpoint, chatRequest(request, target), call.signal, reply);
    },
  };
}
