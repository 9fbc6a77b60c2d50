import { Commit, Record } from "../../gen/runnel/v1/record.js";
import { Blobs } from "../../platform/blobs/blobs.js";
import { memoryStorage } from "../../platform/storage/memory.js";
import type { RunAddress, Storage } from "../../platform/storage/storage.js";
import { RunHistory, type Fact } from "./history.js";
import type { World } from "./world.js";

const SHOWN = [
  "attempt",
  "turn",
  "step",
  "path",
  "call",
  "name",
  "kind",
  "wait",
  "queue",
  "entries",
  "outcome",
  "reason",
  "terminalState",
];

function describe(fact: Fact): string {
  const fields = SHOWN.map((key) => (fact as any)[key]).filter(
    (field) => (field && typeof field !== "object") || Array.isArray(field),
  );
  return `${fact.seq}:${fact.type}(${fields.join(" ")})`;
}

/** The in-memory storage, with every Commit noted in the history. What goes through `plant` is not. */
export function recordedStorage(world: World): Storage & { plant: Storage["append"] } {
  const { history, loop } = world;
  const storage = memoryStorage();
  const plant = storage.append.bind(storage);

  async function note(address: RunAddress, position: number, data: Uint8Array): Promise<void> {
    const run = history.runs.get(address.runId) ?? new RunHistory(address.runId, `run${history.runs.size + 1}`);
    history.runs.set(run.runId, run);
    if (position <= run.position) return;
    run.position = position;
    if (run.plant) return void run.plant.followers++;
    const commit = Commit.decode(data);
    run.commits.push(commit);
    for (const record of commit.records) {
      const { seq, timeMs, body } = record.blob
        ? Record.decode(await new Blobs(storage).get(address, record.blob.hash))
        : record;
      run.add({
        type: body?.$case,
        seq,
        timeMs,
        storedMs: loop.nowMs,
        proposer: commit.attempt,
        ...body?.value,
      } as Fact);
    }
    world.trace(() => {
      const facts = run.facts.slice(-commit.records.length).map(describe);
      return `${run.label} ${run.commits.length === 1 ? `${run.runId} ` : ""}${facts.join(" ")}`;
    });
    world.onMoment(run);
  }

  const append: Storage["append"] = async (address, after, data) => {
    const position = await plant(address, after, data);
    if (position !== undefined) await note(address, position, data);
    return position;
  };
  return Object.assign(storage, { append, plant });
}
