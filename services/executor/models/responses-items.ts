import { stringifyJson } from "../../../core/json.js";
import { Layout } from "./layout.js";
import { fieldsIn, listIn, textIn, type Fields } from "./wire.js";

/** Between the messages of one reply, and between the parts of its reasoning. */
export const BREAK = "\n\n";
const ID_LENGTH_MAX = 64;

const textsIn = (parts: unknown): string[] =>
  listIn(parts)
    .map(fieldsIn)
    .map((part) => textIn(part.text ?? part.refusal))
    .filter(Boolean);

export const textOf = (item: Fields): string => (item.type === "message" ? textsIn(item.content).join("") : "");

export const reasoningOf = (item: Fields): string =>
  item.type === "reasoning" ? [...textsIn(item.content), ...textsIn(item.summary)].join(BREAK) : "";

export const isRefusal = (item: Fields): boolean =>
  listIn(item.content).some((part) => fieldsIn(part).type === "refusal");

/** A server that stores nothing cannot find reasoning by its id alone. */
const isSelfContained = (item: Fields): boolean => Boolean(item.encrypted_content) || listIn(item.content).length > 0;

export function layoutOf(items: Fields[]): Layout {
  const thoughts = items.filter(({ type }) => type === "reasoning");
  // An item's id ties it to the reasoning before it, so the two are sent back together or not at all.
  const replayed = thoughts.length > 0 && thoughts.every(isSelfContained);
  const layout = new Layout();
  layout.reasoning = thoughts.map(reasoningOf).filter(Boolean).join(BREAK);
  for (const item of items) {
    const id = (replayed && textIn(item.id).length <= ID_LENGTH_MAX && textIn(item.id)) || undefined;
    if (item.type === "reasoning" && replayed) {
      const { summary, content, encrypted_content } = item;
      const fields = {
        type: "reasoning",
        id,
        summary: listIn(summary),
        content: content ?? undefined,
        encrypted_content,
      };
      layout.blocks.push({ kind: "reasoning", fields });
    } else if (item.type === "function_call") {
      const given = item.arguments ?? "";
      const written = typeof given === "string" ? given : stringifyJson(given);
      layout.addCall(
        { id: textIn(item.call_id), name: textIn(item.name), arguments: written },
        id ? { id } : undefined,
      );
    } else if (item.type === "message") {
      const [text, phase] = [textOf(item), textIn(item.phase) || undefined];
      if (text && layout.text) layout.text += BREAK;
      if (text || id) layout.addText(text, id || phase ? { id, phase } : undefined);
    }
  }
  return layout;
}
