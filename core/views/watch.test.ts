import fc from "fast-check";
import { expect, test } from "vitest";
import { Deltas } from "../../gen/runnel/internal/v1/log.js";
import { Record } from "../../gen/runnel/v1/record.js";
import type { WatchEvent } from "../../gen/runnel/v1/runnel.js";
import { modelFinished, modelStarted } from "../../test/simulation/core/given.js";
import { InvalidArgument } from "../errors.js";
import { PIECE_LENGTH, WatchCursor } from "./watch.js";

const words = fc.string({ unit: fc.constantFrom("a", "b", "é", "😀"), maxLength: 4 });

/** What a model call streamed, how many copies of each piece arrived, and how the call ended. */
const anyCall = fc.record({
  pieces: fc.array(fc.record({ text: words, reasoning: words, copies: fc.constantFrom(1, 1, 1, 0, 2) }), {
    maxLength: 5,
  }),
  ending: fc.constantFrom("ok", "restated", "cancelled", "failed", "lost"),
  rest: words,
});

function feedOf(calls) {
  const feed: (Record | Deltas)[] = [];
  const kept: object[] = [];
  for (const [index, { pieces, ending, rest }] of calls.entries()) {
    const callSeq = 2 * index + 1;
    feed.push(Record.create({ seq: callSeq, body: modelStarted() }));
    let [text, reasoning] = ["", ""];
    for (const piece of pieces) {
      const deltas = Deltas.create({ ...piece, callSeq, textOffset: text.length, reasoningOffset: reasoning.length });
      feed.push(...Array(piece.copies).fill(deltas));
      [text, reasoning] = [text + piece.text, reasoning + piece.reasoning];
    }
    const nothing = { text: "", reasoning: "" };
    const said =
      { ok: { text: text + rest, reasoning }, restated: { ...nothing, text: rest }, cancelled: { text, reasoning } }[
        ending
      ] ?? nothing;
    const restated = ending === "restated";
    feed.push(
      Record.create({
        seq: callSeq + 1,
        body: modelFinished({ ...said, restated, outcome: restated ? "ok" : ending }),
      }),
    );
    kept.push(ending === "cancelled" && text === "" ? nothing : said);
  }
  return { feed, kept };
}

function watch(feed: (Record | Deltas)[], after: string): WatchEvent[] {
  const cursor = new WatchCursor(after);
  return feed.flatMap((item) =>
    "callSeq" in item ? cursor.onDeltas(item) : item.seq > cursor.seq ? cursor.onRecord(item, item) : [],
  );
}

/** What a viewer holds at the end of each model call. */
function shown(events: WatchEvent[]): object[] {
  const calls: object[] = [];
  let [text, reasoning] = ["", ""];
  for (const { event } of events) {
    if (event?.$case === "record" && event.value.body?.$case === "modelCallFinished") calls.push({ text, reasoning });
    [text, reasoning] =
      event?.$case === "delta" ? [text + event.value.text, reasoning + event.value.reasoning] : ["", ""];
  }
  return calls;
}

test("a viewer ends with the same words wherever it resumes, with or without live deltas", () => {
  const property = fc.property(fc.array(anyCall, { minLength: 1, maxLength: 3 }), (calls) => {
    const { feed, kept } = feedOf(calls);
    const events = watch(feed, "");
    expect(shown(events)).toEqual(kept);
    for (const [index, { cursor }] of events.entries()) {
      for (const later of [feed, feed.filter((item) => "seq" in item)]) {
        expect(shown([...events.slice(0, index + 1), ...watch(later, cursor)])).toEqual(kept);
      }
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("a long text comes in pieces that split no character", () => {
  const text = `a${"😀".repeat(PIECE_LENGTH)}`;
  const events = watch(feedOf([{ pieces: [], ending: "ok", rest: text }]).feed, "");
  const pieces = events.flatMap(({ event }) => (event?.$case === "delta" ? event.value.text : []));
  expect(pieces.map((piece) => piece.isWellFormed() && piece.length <= PIECE_LENGTH)).toEqual([true, true, true]);
  expect(pieces.join("")).toBe(text);
});

test.each(["x", "-1", "1.2", "1.2.3.4.5", "1e3", "1234567890"])("%j is no cursor", (cursor) => {
  expect(() => new WatchCursor(cursor)).toThrow(InvalidArgument);
});
