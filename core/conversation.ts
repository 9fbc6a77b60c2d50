import type { ToolCall } from "../gen/runnel/v1/record.js";
import { textOf } from "./content.js";
import { frozen } from "./frozen.js";
import type { ModelMessage } from "./model.js";
import type { Entry } from "./transcript.js";

/** A Thread's entries as a model is sent them. The same entries always give the same messages. */
export class Conversation {
  readonly messages: ModelMessage[] = [];
  readonly #usedIds = new Set<string>();
  readonly #turnIds = new Map<number, string>();

  add(entry: Entry): void {
    this.messages.push(frozen(this.#messageOf(entry)));
  }

  #messageOf(entry: Entry): ModelMessage {
    switch (entry.role) {
      case "user":
        return { role: "user", content: textOf(entry.content) };
      case "assistant": {
        const { text, reasoning, providerState } = entry.reply;
        this.#turnIds.clear();
        const toolCalls = entry.reply.toolCalls.map((call) => ({
          id: this.#wireId(call),
          name: call.name,
          arguments: call.argumentsJson,
        }));
        return { role: "assistant", content: text, toolCalls, reasoning, providerState };
      }
      case "tool": {
        const { call, name, outcome, result, notice } = entry.result;
        const content = notice ? `${textOf(result)}\n\n${notice}` : textOf(result);
        return { role: "tool", content, toolCallId: this.#turnIds.get(call) ?? "", name, isError: outcome !== "ok" };
      }
    }
  }

  /** Providers send ids that are empty or repeat, and then refuse to be sent them back. */
  #wireId({ call, providerId }: ToolCall): string {
    let id = providerId;
    for (let n = this.#usedIds.size + 1; id === "" || this.#usedIds.has(id); n++) id = `${providerId || "call"}_${n}`;
    this.#usedIds.add(id);
    this.#turnIds.set(call, id);
    return id;
  }
}
