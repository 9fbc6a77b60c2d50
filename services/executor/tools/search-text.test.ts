import fc from "fast-check";
import { expect, test } from "vitest";
import { searchText } from "./search-text.js";

const { signal } = new AbortController();

test("it finds what one pass over the whole text would, wherever the stretches fall", async () => {
  const filler = fc.tuple(fc.constantFrom("x", "x\n", "xxxxxxx "), fc.nat(30_000)).map(([it, n]) => it.repeat(n));
  const text = fc.array(fc.oneof(filler, fc.constantFrom("ab", "abbb", "\nab\n")), { maxLength: 8 });
  const property = fc.asyncProperty(text, fc.constantFrom("ab+", "^ab$", "\\bab"), async (pieces, pattern) => {
    const whole = pieces.join("");
    const { matches } = await searchText(whole, pattern, { offset: 0, limit: 100, signal });
    const expected = [...whole.matchAll(new RegExp(pattern, "gm"))];
    expect(matches).toEqual(expected.map(({ index, 0: found }) => ({ start: index, end: index + found.length })));
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test("a match that spans lines is found where a stretch ends", async () => {
  for (let lines = 24_990; lines < 25_010; lines++) {
    const text = `${"x\n".repeat(lines)}a\nb\n${"x\n".repeat(1000)}`;
    const { matches } = await searchText(text, "a\\sb", { offset: 0, limit: 100, signal });
    expect(matches).toEqual([{ start: lines * 2, end: lines * 2 + 3 }]);
  }
});

test("other work goes on while it searches, and its signal ends it", async () => {
  const stop = new AbortController();
  const search = searchText("a".repeat(30_000_000), "(a|aa){200}b|\\d", { offset: 0, limit: 1, signal: stop.signal });
  setImmediate(() => stop.abort());
  await expect(search).rejects.toThrow("aborted");
});
