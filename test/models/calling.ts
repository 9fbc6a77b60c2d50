import { onTestFinished } from "vitest";
import type { ModelDelta, ModelError, ModelMessage, ModelReply, ModelRequest } from "../../core/model.js";
import { anthropic } from "../../services/executor/models/anthropic.js";
import { openai } from "../../services/executor/models/openai.js";
import { openaiCompatible, type OpenAICompatibleOptions } from "../../services/executor/models/openai-compatible.js";
import { startProvider, type ProviderHandler } from "./provider.js";
import { sse, streamFor, type Protocol, type Said } from "./streams.js";

export const CLIENTS = { anthropic, openai, openaiCompatible };

export const user = (content = "hi"): ModelMessage => ({ role: "user", content });

export const result = (toolCallId: string, content = "done", isError = false): ModelMessage => ({
  role: "tool",
  content,
  toolCallId,
  name: "t",
  isError,
});

/** A reply as it comes back in a later request. */
export const assistant = (reply: Partial<ModelReply>): ModelMessage => ({
  role: "assistant",
  content: reply.text ?? "",
  toolCalls: reply.toolCalls ?? [],
  reasoning: reply.reasoning ?? "",
  providerState: reply.providerState ?? "",
});

/** Starts a provider for this test, and a client of it. */
export async function serve(
  handler: ProviderHandler,
  options: Partial<OpenAICompatibleOptions> | ((baseUrl: string) => OpenAICompatibleOptions) = {},
  protocol: Protocol = "openaiCompatible",
) {
  const provider = await startProvider(handler);
  onTestFinished(provider.close);
  const { baseUrl } = provider;
  const client = CLIENTS[protocol](typeof options === "function" ? options(baseUrl) : { baseUrl, ...options });
  const deltas: ModelDelta[] = [];
  const call = (request: Partial<ModelRequest> = {}, signal = new AbortController().signal) =>
    client.call(
      { model: "m", settings: {}, system: "", tools: [], messages: [user()], ...request },
      { runId: "r", scope: { tenant: "t", principal: "", labels: {} }, signal, onDelta: (it) => deltas.push(it) },
    );
  const failure = (request: Partial<ModelRequest> = {}) =>
    call(request).then(
      () => Promise.reject(new Error("The call succeeded.")),
      (error: ModelError) => error,
    );
  return { ...provider, call, failure, deltas };
}

export const saying =
  (said: Said = { text: ["ok"] }): ProviderHandler =>
  ({ path }, reply) =>
    reply.write(streamFor(path, said)).response.end();

export const sending =
  (events: unknown[]): ProviderHandler =>
  (_, reply) =>
    reply.write(sse(events)).response.end();

/** Each piece is its own HTTP chunk, which the client reads on its own however TCP packs them. */
export function splitAt(bytes: Buffer, cuts: number[]): Buffer[] {
  const ends = [...new Set([...cuts, bytes.length])].sort((a, b) => a - b);
  return ends.map((end, index) => bytes.subarray(ends[index - 1] ?? 0, end));
}
