import { stringifyJson, type Json } from "../../../../core/json.js";
import { asText, isObject } from "../loose-json.js";
import type { ReplySize } from "../reply-size.js";

/** The field that grows, for the types that are streamed in pieces. Encrypted ones come whole and stay apart. */
const GROWING = new Map<Json | undefined, string>([
  ["reasoning.text", "text"],
  ["reasoning.summary", "summary"],
]);

/** Joins OpenRouter's `reasoning_details` into the blocks that were signed. */
export class ReasoningDetails {
  readonly all: Record<string, Json>[] = [];

  constructor(private readonly size: ReplySize) {}

  /** Gives the readable text of the piece. */
  add(piece: Json): string {
    if (!isObject(piece)) return "";
    const field = GROWING.get(piece.type);
    const words = field ? asText(piece[field]) : "";
    const last = this.all.at(-1);
    // A signature ends its block, so words after it begin the next.
    if (!field || !last || last.type !== piece.type || last.index !== piece.index || (last.signature && words)) {
      this.size.keep(stringifyJson(piece));
      this.all.push(piece);
      return words;
    }
    last[field] = asText(last[field]) + this.size.keep(words);
    for (const [name, value] of Object.entries(piece)) {
      if (name === field || !value || last[name]) continue;
      this.size.keep(name + stringifyJson(value));
      last[name] = value;
    }
    return words;
  }
}
