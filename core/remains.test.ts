import fc from "fast-check";
import { expect, test } from "vitest";
import { anyLog, encode } from "../test/simulation/core/any-log.js";
import { RUN, SCOPE } from "../test/simulation/core/run.js";
import { decodeCommit, decodeHead } from "./commit.js";
import { RunErased } from "./errors.js";
import { Remains, tombstoneIn } from "./remains.js";

const SECRET = "a secret of the user's";
const JUNK = Buffer.from("not a Commit");

test("a tombstone follows any log, even a damaged one, with its spending and nothing of its words or principal", () => {
  const property = fc.property(
    anyLog(() => SECRET),
    fc.option(fc.nat()),
    (log, junkAt) => {
      const { state } = log.at(-1)!;
      const messages = log.map((written) => encode(written).data);
      if (junkAt !== null) messages.splice(junkAt % (log.length + 1), 0, JUNK);
      const remains = new Remains(RUN);
      for (const data of messages) remains.add(data);
      expect([remains.corrupt, remains.isLive]).toEqual([junkAt !== null, junkAt === null && !state.settlement]);

      const tombstone = remains.encodeTombstone(SCOPE.tenant, Uint8Array.of(1), state.timeMs);
      expect(tombstoneIn(tombstone)!.kept.spending).toEqual(state.spent);
      expect(decodeHead(RUN, tombstone).standing).toMatchObject({ headSeq: state.headSeq + 1, lifecycle: "settled" });
      for (const word of [SECRET, SCOPE.principal]) expect(Buffer.from(tombstone).includes(word)).toBe(false);
      expect(() => decodeCommit(RUN, tombstone)).toThrow(RunErased);
      remains.add(tombstone);
      expect([remains.isLive, remains.tombstone?.tenant]).toEqual([false, SCOPE.tenant]);
    },
  );
  fc.assert(property, { seed: 36, numRuns: 100 });
});
