import { FORMAT } from "../../../core/commit.js";
import { Commit, Record } from "../../../gen/runnel/v1/record.js";
import type { Cluster } from "../cluster.js";
import type { RunHistory } from "../history.js";
import type { World } from "../world.js";

const withRecord = (commit: Commit, changes: Parameters<typeof Record.fromPartial>[0]): Commit => ({
  ...commit,
  records: [Record.fromPartial({ ...commit.records[0], ...changes } as Record)],
});

/** Each spoils a Commit that a live Run could have taken. */
const FLAWS: [string, (commit: Commit) => Commit | Uint8Array][] = Object.entries({
  "a newer format": (commit) => ({ ...commit, format: FORMAT + 1 }),
  "bytes that are no Commit": () => Uint8Array.of(0xff, 0xff, 0xff),
  "a gap": (commit) => withRecord(commit, { seq: commit.records[0].seq + 1 }),
  "a time that goes back": (commit) => withRecord(commit, { timeMs: 1 }),
  "an Attempt that never held the Run": (commit) => ({ ...commit, attempt: 99 }),
  "another tenant": (commit) => ({ ...commit, scope: { tenant: "stranger", principal: "", labels: {} } }),
  "a result without a call": (commit) =>
    withRecord(commit, { body: { $case: "toolCallFinished", value: { call: 999, outcome: "ok" } } }),
  "a settlement without a cause": (commit) => ({
    ...withRecord(commit, { body: { $case: "runSettled", value: { terminalState: "completed" } } }),
    standing: { ...commit.standing!, lifecycle: "settled" },
  }),
} satisfies { [kind: string]: (commit: Commit) => Commit | Uint8Array });

/** Appends to a Run's log what no service of this release could have written. */
export function plant(world: World, { storage, storageProcess }: Cluster, run: RunHistory): void {
  const { loop, random } = world;
  const [kind, spoil] = random.chance(0.2) ? FLAWS[0] : random.pick(FLAWS);
  loop.after(storageProcess, random.spread(0.1, 50), async () => {
    const last = run.commits.at(-1)!;
    const { seq, timeMs } = run.facts.at(-1)!;
    const record = Record.create({
      seq: seq + 1,
      timeMs,
      body: { $case: "eventReceived", value: { event: "planted" } },
    });
    const spoilt = spoil({ ...last, attempt: 0, standing: { ...last.standing!, headSeq: seq + 1 }, records: [record] });
    const data = spoilt instanceof Uint8Array ? spoilt : Commit.encode(spoilt).finish();
    run.plant = { kind, error: spoil === FLAWS[0][1] ? "NewerFormat" : "CorruptLog", followers: 0 };
    run.position = (await storage.plant({ tenant: last.scope!.tenant, runId: run.runId }, run.position, data))!;
    world.trace(() => `${run.label} gets a Commit with ${kind}`);
  });
}
