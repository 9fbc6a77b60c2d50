import fc from "fast-check";
import { expect, test } from "vitest";
import { Commit, Record } from "../gen/runnel/v1/record.js";
import { anyLog, encode } from "../test/simulation/core/any-log.js";
import { RUN } from "../test/simulation/core/run.js";
import { decodeCommit, decodeHead, foldCommit, FORMAT } from "./commit.js";
import { CorruptLog, NewerFormat } from "./errors.js";
import { sha256 } from "./ids.js";
import { standingOf } from "./run/standing.js";

const INLINE_BYTES_MAX = 256 * 1024;

const foldAll = (messages: Uint8Array[]) =>
  messages.reduce((state, data) => foldCommit(state, decodeCommit(RUN, data)), undefined);

test("Commits come back from their bytes as they were, and fold to the writer's state", () => {
  const property = fc.property(anyLog(), (log) => {
    let state;
    for (const written of log) {
      const { data, blobs } = encode(written);
      const commit = decodeCommit(RUN, data);
      expect([commit.records, commit.attempt, blobs]).toEqual([written.records, written.attempt, []]);
      expect((state = foldCommit(state, commit))).toEqual(written.state);
      expect(decodeHead(RUN, data).standing).toEqual(standingOf(written.state));
    }
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("a large Commit stays under the inline limit, folds alike without its blobs, and loses nothing", () => {
  const sizes = [10, 10, 600, 90_000, INLINE_BYTES_MAX - 150, 300_000];
  const spilt = new Set<string>();
  const property = fc.property(
    anyLog((random) => "x".repeat(random.pick(sizes))),
    (log) => {
      let state;
      for (const written of log) {
        const { data, blobs } = encode(written);
        expect(data.length).toBeLessThanOrEqual(INLINE_BYTES_MAX);
        const commit = decodeCommit(RUN, data);
        expect((state = foldCommit(state, commit))).toEqual(written.state);
        const stored = new Map(blobs.map((blob) => [sha256(blob.data), blob.data]));
        expect(
          commit.records.map((record) => (record.blob ? Record.decode(stored.get(record.blob.hash)!) : record)),
        ).toEqual(written.records);
        for (const { blob, body } of commit.records) if (blob) spilt.add(body!.$case);
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 120 });
  expect(spilt).toEqual(
    new Set(["runAdmitted", "modelCallFinished", "toolCallFinished", "waitOpened", "messageQueued", "eventReceived"]),
  );
});

test.each([
  ["a newer format", () => ({ format: FORMAT + 1 }), NewerFormat],
  ["no format", () => ({ format: 0 }), CorruptLog],
  ["no Records", () => ({ records: [] }), CorruptLog],
  ["another Run's id", () => ({ runId: `f${RUN.slice(1)}` }), CorruptLog],
  ["another tenant", ({ scope }) => ({ scope: { ...scope, tenant: "zeta" } }), CorruptLog],
  ["an Attempt that does not hold the Run", ({ standing }) => ({ attempt: standing.attempt + 1 }), CorruptLog],
  ["a wrong head", ({ standing }) => ({ standing: { ...standing, headSeq: standing.headSeq + 1 } }), CorruptLog],
])("a Commit with %s is refused", (_, spoil, error) => {
  const property = fc.property(anyLog(), (log) => {
    fc.pre(log.length > 1);
    const commit = Commit.decode(encode(log.at(-1)!).data);
    const data = Commit.encode({ ...commit, ...spoil(commit) }).finish();
    expect(() => foldCommit(log.at(-2)!.state, decodeCommit(RUN, data))).toThrow(error);
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});

test("a damaged byte never gives any error but a refusal of the log", () => {
  const anyNumber = fc.noBias(fc.nat());
  const property = fc.property(
    anyLog(),
    anyNumber,
    anyNumber,
    fc.integer({ min: 1, max: 255 }),
    (log, which, where, bits) => {
      const messages = log.map((written) => encode(written).data);
      const damaged = messages[which % messages.length];
      damaged[where % damaged.length] ^= bits;
      try {
        foldAll(messages);
      } catch (error) {
        expect(["CorruptLog", "NewerFormat"], String(error)).toContain((error as Error).name);
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
