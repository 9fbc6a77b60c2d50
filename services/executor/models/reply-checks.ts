import { CALLS_PER_TURN_MAX, CONTENT_BYTES_MAX } from "../../../core/limits.js";
import { ModelError, type ModelReply, type ModelRequest, type ModelToolCall } from "../../../core/model.js";
import type { Endpoint } from "./endpoint.js";
import { tooLarge } from "./failure.js";

/** Gives a function that passes text through until more has gone by than a reply may hold. */
export function meter(): (text: string) => string {
  let length = 0;
  return (text) => {
    // Characters are cheaper to count than bytes and never more. The executor counts the bytes of a whole reply.
    if ((length += text.length) > CONTENT_BYTES_MAX) throw tooLarge();
    return text;
  };
}

export function checkCallCount(count: number): void {
  if (count <= CALLS_PER_TURN_MAX) return;
  const message = `The reply has more than ${CALLS_PER_TURN_MAX} tool calls, the limit for one Turn.`;
  throw new ModelError("bad_stream", message, { retryable: false });
}

export const endedEarly = ({ url }: Endpoint) =>
  new ModelError("bad_stream", `The stream from ${url.host} ended early.`);

export const gaveUp = ({ url }: Endpoint, reason: string) =>
  new ModelError("unavailable", `${url.host} gave up: ${reason}.`);

/** Claude and GPT may have nothing to add to a tool's result, and would have nothing on a second try. */
export const followsResult = ({ messages }: ModelRequest): boolean => messages.at(-1)?.role === "tool";

/** Refuses a reply that claims to be whole and is empty, and gives `{}` to its calls that have no arguments. */
export function completed(
  endpoint: Endpoint,
  reply: ModelReply & { toolCalls: ModelToolCall[] },
  mayBeEmpty = false,
): ModelReply {
  checkCallCount(reply.toolCalls.length);
  if (reply.finishReason !== "stop") return reply;
  if (reply.text === "" && reply.toolCalls.length === 0 && !mayBeEmpty) {
    throw new ModelError(
      "bad_stream",
      `${endpoint.url.host} sent an empty reply, as some servers do if the prompt is too long.`,
    );
  }
  for (const call of reply.toolCalls) if (call.arguments.trim() === "") call.arguments = "{}";
  return reply;
}
