import { piecesOf } from "../../core/content.js";
import type { ModelDelta } from "../../core/model.js";
import { PIECE_LENGTH } from "../../core/views/watch.js";
import type { Deltas } from "../../gen/runnel/internal/v1/log.js";
import type { Pacer } from "./pacer.js";

/** One growing text, and how much of it has gone out. Slicing the whole for each token would be quadratic. */
class Growing {
  all = "";
  unsent = "";

  add(piece: string | undefined): void {
    this.all += piece ?? "";
    this.unsent += piece ?? "";
  }

  /** The first half of a surrogate pair stays behind until its second comes. */
  take(send: (piece: string, offset: number) => void): void {
    if (this.unsent === "") return;
    let offset = this.all.length - this.unsent.length;
    const half = (this.unsent.charCodeAt(this.unsent.length - 1) & 0xfc00) === 0xd800;
    const whole = half ? this.unsent.slice(0, -1) : this.unsent;
    this.unsent = this.unsent.slice(whole.length);
    for (const piece of piecesOf(whole.toWellFormed(), PIECE_LENGTH)) {
      send(piece, offset);
      offset += piece.length;
    }
  }
}

/** What a model call has said so far. It goes out to viewers, once there are any. */
export class LiveReply {
  readonly #text = new Growing();
  readonly #reasoning = new Growing();
  #watched = false;
  #due = false;

  constructor(
    private readonly callSeq: number,
    private readonly pacer: Pacer,
    private readonly send: (deltas: Deltas) => void,
  ) {}

  add({ text, reasoning }: ModelDelta): void {
    this.#text.add(text);
    this.#reasoning.add(reasoning);
    this.#sendSoon();
  }

  get length(): number {
    return this.#text.all.length + this.#reasoning.all.length;
  }

  get soFar(): { text: string; reasoning: string } {
    return { text: this.#text.all.toWellFormed(), reasoning: this.#reasoning.all.toWellFormed() };
  }

  /** Sends everything again, and what follows as it comes. */
  replay(): void {
    this.#watched = true;
    this.#text.unsent = this.#text.all;
    this.#reasoning.unsent = this.#reasoning.all;
    this.#sendSoon();
  }

  /** Whether a viewer may hold words that the final reply does not begin with. */
  contradicts(reply: { text: string; reasoning: string }): boolean {
    if (!this.#watched) return false;
    const { text, reasoning } = this.soFar;
    return !reply.text.startsWith(text) || !reply.reasoning.startsWith(reasoning);
  }

  #sendSoon(): void {
    if (!this.#watched || this.#due) return;
    this.#due = true;
    this.pacer.soon(() => {
      const { callSeq, send } = this;
      this.#due = false;
      this.#reasoning.take((reasoning, reasoningOffset) =>
        send({ callSeq, text: "", textOffset: 0, reasoning, reasoningOffset }),
      );
      this.#text.take((text, textOffset) => send({ callSeq, text, textOffset, reasoning: "", reasoningOffset: 0 }));
    });
  }
}
