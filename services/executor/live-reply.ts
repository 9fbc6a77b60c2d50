import { piecesOf } from "../../core/content.js";
import type { ModelDelta } from "../../core/model.js";
import { PIECE_LENGTH } from "../../core/views/watch.js";
import type { Deltas } from "../../gen/runnel/internal/v1/log.js";

/** One growing text, and how much of it has gone out. Slicing the whole for each token would be quadratic. */
class Growing {
  all = "";
  unsent = "";

  add(piece: string | undefined): void {
    this.all += piece ?? "";
    this.unsent += piece ?? "";
  }

  /** The first half of a surrogate pair stays behind until its second comes. */
  take(): { offset: number; piece: string } {
    const offset = this.all.length - this.unsent.length;
    const whole = /[\ud800-\udbff]/.test(this.unsent.slice(-1)) ? this.unsent.slice(0, -1) : this.unsent;
    this.unsent = this.unsent.slice(whole.length);
    return { offset, piece: whole.toWellFormed() };
  }
}

/** What a model call has said so far. It goes out to viewers, once there are any, once per turn of the event loop. */
export class LiveReply {
  readonly #text = new Growing();
  readonly #reasoning = new Growing();
  #watched = false;
  #due = false;

  constructor(
    private readonly callSeq: number,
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
    setImmediate(() => {
      this.#due = false;
      const nothing = { callSeq: this.callSeq, text: "", textOffset: 0, reasoning: "", reasoningOffset: 0 };
      for (const [field, growing] of [
        ["reasoning", this.#reasoning],
        ["text", this.#text],
      ] as const) {
        const taken = growing.take();
        let { offset } = taken;
        for (const piece of piecesOf(taken.piece, PIECE_LENGTH)) {
          this.send({ ...nothing, [field]: piece, [`${field}Offset`]: offset });
          offset += piece.length;
        }
      }
    });
  }
}
