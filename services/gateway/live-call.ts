import type { Deltas } from "../../gen/runnel/internal/v1/log.js";

/** Reading the end of a string that has been added to copies all of it, so a text is kept in chunks. */
const CHUNK_LENGTH = 4096;

/** One text, as far as it has arrived with no gap. */
class Heard {
  readonly #chunks: string[] = [];
  #length = 0;
  #furthest = 0;

  get hasGap(): boolean {
    return this.#furthest > this.#length;
  }

  add(offset: number, piece: string): void {
    this.#furthest = Math.max(this.#furthest, offset + piece.length);
    const fresh = offset > this.#length ? "" : piece.slice(this.#length - offset);
    if (!fresh) return;
    const open = (this.#chunks.at(-1)?.length ?? CHUNK_LENGTH) < CHUNK_LENGTH ? this.#chunks.pop() : undefined;
    this.#chunks.push((open ?? "") + fresh);
    this.#length += fresh.length;
  }

  from(offset: number): string {
    let text = "";
    for (let index = this.#chunks.length - 1; index >= 0 && text.length < this.#length - offset; index--) {
      text = (this.#chunks[index] ?? "").slice(text.length - (this.#length - offset)) + text;
    }
    return text;
  }
}

/** What one model call has said so far. A Run's viewers share it, so a slow one has no backlog of its own. */
export class LiveCall {
  readonly #text = new Heard();
  readonly #reasoning = new Heard();

  constructor(readonly callSeq: number) {}

  /** Some deltas never arrived, and those after them are of no use until a replay. */
  get hasGap(): boolean {
    return this.#text.hasGap || this.#reasoning.hasGap;
  }

  add({ text, textOffset, reasoning, reasoningOffset }: Deltas): void {
    this.#text.add(textOffset, text);
    this.#reasoning.add(reasoningOffset, reasoning);
  }

  from({ textOffset, reasoningOffset }: Pick<Deltas, "textOffset" | "reasoningOffset">): Deltas {
    const [text, reasoning] = [this.#text.from(textOffset), this.#reasoning.from(reasoningOffset)];
    return { callSeq: this.callSeq, text, textOffset, reasoning, reasoningOffset };
  }
}
