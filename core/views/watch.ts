import type { Deltas } from "../../gen/runnel/internal/v1/log.js";
import type { Record } from "../../gen/runnel/v1/record.js";
import type { WatchEvent } from "../../gen/runnel/v1/runnel.js";
import { piecesOf } from "../content.js";
import { InvalidArgument } from "../errors.js";
import { isSpoken } from "../transcript.js";

/** At three bytes each, well inside one gRPC message. */
export const PIECE_LENGTH = 256 * 1024;

/**
 * Where one viewer is: the last Record it has, the model call then in flight, and how much of that call's text and
 * reasoning it has. Live deltas only run ahead of the call's last Record, which makes up whatever they missed.
 */
export class WatchCursor {
  seq: number;
  callSeq: number;
  #text: number;
  #reasoning: number;

  constructor(cursor: string) {
    if (!/^(\d{1,9}((\.\d{1,9}){3})?)?$/.test(cursor)) {
      throw new InvalidArgument("`after` must be a seq, or the cursor of an event from `watch`.");
    }
    [this.seq = 0, this.callSeq = 0, this.#text = 0, this.#reasoning = 0] = cursor.split(".").map(Number);
  }

  /** `whole` is the Record with its content, where that is in a blob. */
  onRecord(record: Record, whole: Record): WatchEvent[] {
    const events: WatchEvent[] = [];
    if (whole.body?.$case === "modelCallFinished") {
      const reply = whole.body.value;
      const kept = isSpoken(reply);
      if ((!kept || reply.restated) && this.#text + this.#reasoning > 0) {
        this.#text = this.#reasoning = 0;
        events.push(this.#event({ $case: "reset", value: {} }));
      }
      if (kept) events.push(...this.#deltas(reply.text.slice(this.#text), reply.reasoning.slice(this.#reasoning)));
      this.callSeq = this.#text = this.#reasoning = 0;
    } else if (whole.body?.$case === "modelCallStarted") this.callSeq = record.seq;
    this.seq = record.seq;
    events.push(this.#event({ $case: "record", value: record }));
    return events;
  }

  /** How much of the call in flight the viewer has. */
  get offsets(): Pick<Deltas, "textOffset" | "reasoningOffset"> {
    return { textOffset: this.#text, reasoningOffset: this.#reasoning };
  }

  /** Only what follows straight on from the viewer's words in the call in flight is shown. */
  onDeltas({ callSeq, text, textOffset, reasoning, reasoningOffset }: Deltas): WatchEvent[] {
    if (callSeq !== this.callSeq || textOffset > this.#text || reasoningOffset > this.#reasoning) return [];
    return this.#deltas(text.slice(this.#text - textOffset), reasoning.slice(this.#reasoning - reasoningOffset));
  }

  #deltas(text: string, reasoning: string): WatchEvent[] {
    const events: WatchEvent[] = [];
    for (const piece of piecesOf(reasoning, PIECE_LENGTH)) {
      this.#reasoning += piece.length;
      events.push(this.#event({ $case: "delta", value: { text: "", reasoning: piece } }));
    }
    for (const piece of piecesOf(text, PIECE_LENGTH)) {
      this.#text += piece.length;
      events.push(this.#event({ $case: "delta", value: { text: piece, reasoning: "" } }));
    }
    return events;
  }

  #event(event: WatchEvent["event"]): WatchEvent {
    return { cursor: `${this.seq}.${this.callSeq}.${this.#text}.${this.#reasoning}`, event };
  }
}
