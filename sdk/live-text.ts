import type { RunRecord } from "./records.js";

/** `cursor` is what `watch` takes as `after` to go on from this event. */
export type WatchEvent = { cursor: string } & (
  | { type: "record"; record: RunRecord }
  | { type: "delta"; text: string; reasoning: string }
  /** The model call failed or changed its words: drop its deltas. */
  | { type: "reset" }
);

/** Keeps what the assistant has said so far, from the events of `watch`. */
export class LiveText {
  /** Of the model call in flight, or else of the last one. */
  text = "";
  reasoning = "";
  /** The texts of the model calls before it. */
  readonly earlier: string[] = [];
  cursor = "";

  add(event: WatchEvent): this {
    this.cursor = event.cursor;
    if (event.type === "delta") {
      this.text += event.text;
      this.reasoning += event.reasoning;
    } else if (event.type === "reset" || event.record.type === "model_call_started") {
      if (event.type === "record" && this.text) this.earlier.push(this.text);
      this.text = this.reasoning = "";
    }
    return this;
  }
}
