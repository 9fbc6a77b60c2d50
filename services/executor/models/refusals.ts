import { ModelError, type ModelMessage } from "../../../core/model.js";
import { withoutMedia } from "./media.js";
import { readState, writeState } from "./state.js";

/**
 * What a server can refuse in a history, and would then refuse for the rest of the Thread. The call is made again
 * without it, and the reply's state says so, which spares later calls the same refusal.
 */
export type Refused = "reasoning" | "media";

const REASONING_WORDS =
  /signature|thinking\W{1,3}block|redacted_thinking|encrypted.content|'reasoning'|\brs_\w|non-whitespace/i;
const MEDIA_WORDS = /image|\bfile|\bpdf|document|media|modal|vision|base64|content\W{0,3} must be a string/i;

export function refusedIn(error: unknown): Refused[] {
  if (!(error instanceof ModelError) || error.usage) return [];
  // llama.cpp and Ollama answer 500 when a model cannot see.
  if (error.kind === "unavailable") return /image input|multimodal/i.test(error.message) ? ["media"] : [];
  if (error.kind !== "bad_request") return [];
  const words = error.message.slice(error.message.indexOf(" "));
  if (REASONING_WORDS.test(words)) return ["reasoning"];
  return MEDIA_WORDS.test(words) ? ["media"] : [];
}

export function stateAfter(refused: Refused[], origin: string, providerState = ""): string {
  return writeState(origin, { refused, ...readState<object>(origin, providerState) });
}

/** Leaves out what has been refused in this call, and all that earlier calls had to leave out. */
export function withoutRefused(messages: readonly ModelMessage[], now: Refused[], origin: string): ModelMessage[] {
  const refused = new Set(now);
  const mark = `{"origin":"${origin}","refused":`;
  const kept = messages.toReversed().map((message) => {
    if (message.role !== "assistant") return refused.has("media") ? withoutMedia(message) : message;
    const { providerState } = message;
    const sent = refused.has("reasoning") ? { ...message, providerState: "" } : message;
    const state = providerState.startsWith(mark) ? readState<{ refused: Refused[] }>(origin, providerState) : undefined;
    for (const what of state?.refused ?? []) refused.add(what);
    return sent;
  });
  return kept.reverse();
}
