import type { ModelToolCall } from "../../../core/model.js";
import { readState, writeState } from "./state.js";
import type { AssistantMessage } from "./history.js";
import type { Fields } from "./wire.js";

/**
 * One block of a reply. `fields` are the provider's own. Text and calls are in the message already, so a block only
 * points at them.
 */
export type Block =
  | { kind: "text"; from: number; to: number; fields?: Fields }
  | { kind: "call"; index: number; fields?: Fields }
  | { kind: "reasoning"; from?: number; to?: number; fields: Fields }
  | { kind: "other"; fields: Fields };

interface LayoutState {
  /** Of the text and the reasoning, and the number of calls. Blocks do not fit a message that was edited. */
  lengths?: number[];
  blocks?: Block[];
}

const lengthsOf = (text: string, reasoning: string, calls: readonly ModelToolCall[]) =>
  [text, reasoning, calls].map(({ length }) => length);

/** Collects a reply's blocks in order, for providers that want them back as they came. */
export class Layout {
  text = "";
  reasoning = "";
  readonly toolCalls: ModelToolCall[] = [];
  readonly blocks: Block[] = [];

  addText(text: string, fields?: Fields): void {
    this.blocks.push({ kind: "text", from: this.text.length, to: (this.text += text).length, fields });
  }

  addCall(call: ModelToolCall, fields?: Fields): void {
    this.blocks.push({ kind: "call", index: this.toolCalls.push(call) - 1, fields });
  }

  state(origin: string): string {
    // Providers refuse reasoning that nothing follows, as a cut reply leaves.
    const blocks = this.blocks.slice(0, this.blocks.findLastIndex(({ kind }) => kind !== "reasoning") + 1);
    if (!blocks.some(({ fields }) => fields)) return "";
    return writeState(origin, { lengths: lengthsOf(this.text, this.reasoning, this.toolCalls), blocks });
  }
}

/** The blocks that a message came in. One from anywhere else is its text, then its calls. */
export function blocksOf({ content, reasoning, toolCalls, providerState }: AssistantMessage, origin: string): Block[] {
  const state = readState<LayoutState>(origin, providerState);
  if (state?.blocks && String(state.lengths) === String(lengthsOf(content, reasoning, toolCalls))) return state.blocks;
  const calls = toolCalls.map((_, index): Block => ({ kind: "call", index }));
  return content.trim() === "" ? calls : [{ kind: "text", from: 0, to: content.length }, ...calls];
}
