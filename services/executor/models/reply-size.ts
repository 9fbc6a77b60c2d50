import { CONTENT_BYTES_MAX } from "../../../core/limits.js";
import { replyTooLarge } from "./provider-error.js";

/** Charged for each entry of a list, so that a flood of empty ones also meets the limit. */
const ENTRY_BYTES = 64;

/** Counts what a decoder keeps, and not the stream, whose framing can be a hundred times larger. */
export class ReplySize {
  #bytes = 0;

  keep(text: string): string {
    this.#add(Buffer.byteLength(text));
    return text;
  }

  keepEntry(): void {
    this.#add(ENTRY_BYTES);
  }

  #add(bytes: number): void {
    this.#bytes += bytes;
    if (this.#bytes > CONTENT_BYTES_MAX) throw replyTooLarge();
  }
}
