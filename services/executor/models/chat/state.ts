import { stringifyJson, type Json } from "../../../../core/json.js";
import { asFields, asList, asText, tryJson } from "../loose-json.js";

const REASONING_FIELDS = ["reasoning_content", "reasoning", "content"] as const;

/** Where a message's reasoning came. `content` stands for its `thinking` parts. */
export type ReasoningField = (typeof REASONING_FIELDS)[number];

/** What `providerState` holds besides its origin. It is stored, so later releases must go on reading it. */
export interface ChatState {
  field: ReasoningField | undefined;
  /** OpenRouter's `reasoning_details`. */
  details: readonly Json[];
  /** Gemini's thought signatures, by the position of the call; "" for a call with none. */
  signatures: readonly string[];
}

/** `origin` names the server and the model. Others would refuse these fields, or fail to verify them. */
export function writeState(origin: string, state: ChatState): string {
  const empty = !state.field && state.details.length === 0 && !state.signatures.some(Boolean);
  return empty ? "" : stringifyJson({ origin, ...state });
}

export function readState(origin: string, providerState: string): ChatState | undefined {
  const state = asFields(providerState ? tryJson(providerState) : undefined);
  if (state.origin !== origin) return undefined;
  return {
    field: REASONING_FIELDS.find((field) => field === state.field),
    details: asList(state.details),
    signatures: asList(state.signatures).map(asText),
  };
}
