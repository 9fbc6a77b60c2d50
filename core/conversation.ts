import type { Content, ToolCall } from "../gen/runnel/v1/record.js";
import { textOf } from "./content.js";
import { frozen } from "./frozen.js";
import type { ContentPart, ModelMessage } from "./model.js";
import { partsIn, textOfParts } from "./parts.js";
import type { Entry } from "./transcript.js";

function shown(content: Content | undefined, notice: string): { content: string; parts?: ContentPart[] } {
  const parts = partsIn(content);
  if (!parts) return { content: notice ? `${textOf(content)}\n\n${notice}` : textOf(content) };
  if (notice) parts.push({ type: "text", text: notice });
  return { content: textOfParts(parts), parts };
}

/** A Thread's entries as a model is sent them. The same entries always give the same messages. */
export class Conversation {
  readonly messages: ModelMessage[] = [];
  readonly #usedIds = new Set<string>();
  /** The latest Turn's calls that have no result yet. Results come in the same order. */
  #turnIds: string[] = [];

  add(entry: Entry): void {
    this.messages.push(frozen(this.#messageOf(entry)));
  }

  #messageOf(entry: Entry): ModelMessage {
    switch (entry.role) {
      case "user":
        return { role: "user", ...shown(entry.content, "") };
      case "assistant": {
        const { text, reasoning, providerState } = entry.reply;
        const toolCalls = entry.reply.toolCalls.map((call) => ({
          id: this.#wireId(call),
          name: call.name,
          arguments: call.argumentsJson,
        }));
        this.#turnIds = toolCalls.map(({ id }) => id);
        return { role: "assistant", content: text, toolCalls, reasoning, providerState };
      }
      case "tool": {
        const { name, outcome, result, notice } = entry.result;
        const toolCallId = this.#turnIds.shift() ?? "";
        return { role: "tool", toolCallId, name, isError: outcome !== "ok", ...shown(result, notice) };
      }
    }
  }

  /** Providers send ids that are empty or repeat, and then refuse to be sent them back. */
  #wireId({ providerId }: ToolCall): string {
    let id = providerId;
    for (let n = this.#usedIds.size + 1; id === "" || this.#usedIds.has(id); n++) id = `${providerId || "call"}_${n}`;
    this.#usedIds.add(id);
    return id;
  }
}
