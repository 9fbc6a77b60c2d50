import { textOf } from "../content.js";
import { sizeBoundOf } from "../encode.js";
import type { Body } from "./state.js";

const SMALL_BYTES = 128;

/** About how much a Record holds. The four that make up a Turn are not walked, as there is one of each for every call. */
export function sizeOf(body: Body | undefined): number {
  switch (body?.$case) {
    case "toolCallStarted":
      return SMALL_BYTES;
    case "toolCallFinished":
      return SMALL_BYTES + Buffer.byteLength(textOf(body.value.result));
    case "modelCallStarted":
      return SMALL_BYTES + sizeBoundOf(body.value.prompt);
    case "modelCallFinished": {
      const { text, reasoning, providerState, toolCalls } = body.value;
      let bytes = SMALL_BYTES + sizeBoundOf(text) + sizeBoundOf(reasoning) + sizeBoundOf(providerState);
      for (const call of toolCalls) bytes += SMALL_BYTES + sizeBoundOf(call.argumentsJson);
      return bytes;
    }
    default:
      return sizeBoundOf(body);
  }
}
