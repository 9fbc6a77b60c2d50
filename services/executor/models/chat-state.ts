import { createHash } from "node:crypto";
import { stringifyJson } from "../../../core/json.js";
import { jsonIn, type Fields } from "./wire.js";

/** A reply's `providerState`. Logs keep it, so fields may be added but not changed. */
export interface ChatState {
  /** Where the reasoning came, and so where it goes back. Its text is the message's own `reasoning`. */
  reasoningField?: "reasoning" | "reasoning_content" | "content";
  /** OpenRouter's `reasoning_details`. */
  details?: Fields[];
  /** Each call's `extra_content`, which holds Gemini's signature. By position, as ids may be rewritten. */
  callExtras?: (Fields | null)[];
}

/** Names one model at one server. What one of them needs back, another refuses. */
export function originOf(url: URL, model: string): string {
  return createHash("sha256").update(`${url.origin}${url.pathname} ${model}`).digest("hex").slice(0, 16);
}

export function writeState(origin: string, state: ChatState): string {
  return stringifyJson({ origin, ...state });
}

/** `undefined` for a message of any other origin, whose state need not even be JSON. */
export function readState(origin: string, providerState: string): ChatState | undefined {
  return providerState.startsWith(`{"origin":"${origin}"`) ? (jsonIn(providerState) as ChatState) : undefined;
}
