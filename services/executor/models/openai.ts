import { z } from "zod";
import { check } from "../../../core/check.js";
import { ConfigError } from "../../../core/errors.js";
import type { ModelClient } from "../../../core/model.js";
import { clientOf, providerOptions, type ProviderOptions } from "./client.js";
import { bearer, endpointOf } from "./endpoint.js";
import { withEnvironment } from "./environment.js";
import { ResponsesReply } from "./responses-reply.js";
import { responsesRequest } from "./responses-request.js";

export interface OpenAIOptions extends ProviderOptions {
  /** What comes before `/responses`. If left out, `OPENAI_BASE_URL` and `OPENAI_API_KEY` are read. */
  baseUrl?: string | undefined;
  /** Asks for readable summaries of the reasoning, which OpenAI gives only to verified organisations. */
  reasoningSummary?: "auto" | "concise" | "detailed";
}

const optionsSchema = providerOptions.extend({ reasoningSummary: z.enum(["auto", "concise", "detailed"]).optional() });

/** A client of OpenAI's Responses protocol. It has the server store nothing. */
export function openai(options: OpenAIOptions = {}): ModelClient {
  const checked = check(optionsSchema, withEnvironment("OPENAI", options), "openai", ConfigError);
  const endpoint = endpointOf(checked, "/responses", bearer(checked.apiKey));
  const client = clientOf(checked, endpoint, {
    body: (request, origin) => responsesRequest(request, origin, checked.reasoningSummary),
    decoder: (request, origin, call) => new ResponsesReply(endpoint, request, origin, call),
  });
  return { ...client, prefers: (model) => /^(?:ft:|gpt-|chatgpt-|codex-|o\d)/.test(model) };
}
