import { z } from "zod";
import { check } from "../../../core/check.js";
import { ConfigError } from "../../../core/errors.js";
import type { ModelClient } from "../../../core/model.js";
import { DIALECTS, dialectAt, type DialectName } from "./chat-dialect.js";
import { ChatReply } from "./chat-reply.js";
import { chatRequest } from "./chat-request.js";
import { clientOf, providerOptions, type ProviderOptions } from "./client.js";
import { bearer, endpointOf } from "./endpoint.js";

export interface OpenAICompatibleOptions extends ProviderOptions {
  /** What comes before `/chat/completions`, such as `http://localhost:11434/v1`. */
  baseUrl: string;
  /** Whose rules requests follow. Chosen by the host of `baseUrl`, so set it behind a proxy. */
  dialect?: DialectName;
  /** Set it to false for a server that refuses to be sent its own reasoning back. */
  sendReasoning?: boolean;
}

const optionsSchema = providerOptions.extend({
  dialect: z.enum(Object.keys(DIALECTS) as DialectName[]).optional(),
  sendReasoning: z.boolean().default(true),
});

/** A client of any server that speaks OpenAI's Chat Completions protocol. */
export function openaiCompatible(options: OpenAICompatibleOptions): ModelClient {
  const checked = check(optionsSchema, options, "openaiCompatible", ConfigError);
  const { sendReasoning } = checked;
  const endpoint = endpointOf(checked, "/chat/completions", bearer(checked.apiKey));
  const dialect = DIALECTS[checked.dialect ?? dialectAt(endpoint.url.hostname)];
  return clientOf(checked, endpoint, {
    body: (request, origin) => chatRequest(request, { dialect, sendReasoning, origin }),
    decoder: ({ settings }, origin, call) =>
      new ChatReply(endpoint, { dialect, sendReasoning, origin }, settings.maxOutputTokens, call),
  });
}
