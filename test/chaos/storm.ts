import { eventually, type Cluster } from "./cluster.js";
import { gather, type Evidence } from "./evidence.js";
import { inflict, inTurns, type Fault } from "./faults.js";
import type { Load } from "./load.js";

/** What one fault adds to a run, on average, with two at a time. */
const SECONDS_PER_FAULT = 4.6;
const SETTLE_MS = 180_000;

/** Inflicts the faults under a load of at least `runs` Runs, which lasts until the last fault has mended. */
export async function storm(
  cluster: Cluster,
  load: Load,
  { runs, faults, say }: { runs: number; faults: Fault[]; say: (line: string) => void },
): Promise<Evidence> {
  const enough = load.started + runs;
  let mended = false;
  const rate = runs / (Math.max(faults.length, 1) * SECONDS_PER_FAULT);
  const turn = async (fault: Fault): Promise<void> => {
    await inflict(cluster, fault, say);
    // One election after another would leave the faults no work to disturb.
    let works = false;
    void load.startOne("talker").then(() => (works = true));
    await eventually("a Run gets through", () => works);
  };
  await Promise.all([
    load.keepUp(rate, () => mended && load.started >= enough),
    inTurns(faults, turn).finally(() => (mended = true)),
  ]);
  // A Run that is still open then is for the checker to name.
  await eventually("every user is done", () => load.ended === load.started, SETTLE_MS).catch(({ message }) =>
    load.told.errors.push(message),
  );
  return gather(cluster, load);
}
