import { continuesNewer, isLeftAlone } from "../checks/corrupt-logs.js";
import type { Cluster } from "../cluster.js";
import type { RunHistory } from "../history.js";
import { CALM, DELAY_MS_MAX } from "../machine/network.js";
import type { World } from "../world.js";
import { ACTIONS, decide, dispatch, interrupt, needsPerson, sendEvent } from "./actions.js";
import { someFaults, strike } from "./faults.js";
import { plant } from "./plants.js";
import { randomSpec, SHORT_SECONDS_MAX } from "./specs.js";
import { Users } from "./users.js";

const ROUND_MS = 500;
/** How long users wait for a release that can read a newer log. */
const UPGRADE_PATIENCE_MS = 4000;

async function publish(world: World, users: Users): Promise<void> {
  for (let count = world.random.pick([1, 1, 2]); count > 0; count--) {
    const spec = randomSpec(world);
    const { hash } = await users.call("publish", { spec: JSON.stringify(spec), context: {} });
    world.trace(() => `published ${hash.slice(0, 8)} ${JSON.stringify(spec)}`);
    users.versions.push(hash);
  }
}

/** Most troubles follow hard on something that a Run has just done. At random times they would mostly miss it. */
async function storm(world: World, cluster: Cluster, users: Users): Promise<void> {
  const { loop, random, settings, history, network } = world;
  let { userActions, faults, plants } = settings;
  const faultKinds = someFaults(world);
  let troubledUntilMs = 0;
  const soon = (act: () => unknown, msMax = 10): void =>
    void loop.after(
      loop.outside,
      random.spread(0.01, random.chance(0.8) ? msMax : settings.stormMs),
      () => world.storming && act(),
    );

  const seen = new Set<object>();
  world.onMoment = (run) => {
    if (!world.storming) return;
    if (random.chance(settings.troubleRate) && userActions-- > 0) soon(() => random.weighted(ACTIONS)(users, run));
    if (random.chance(settings.troubleRate) && faults-- > 0)
      soon(
        () => (troubledUntilMs = Math.max(troubledUntilMs, strike(world, cluster, random.pick(faultKinds), run))),
        3,
      );
    // A spoilt log matters most in the past of a Thread that is still going.
    if (plants && random.chance(0.1 + 0.2 * run.admission.ancestors.length))
      plants = (plant(world, cluster, random.pick([run, ...history.ancestorsOf(run)])), false);
    for (const wait of run.all("waitOpened")) {
      if (seen.has(wait) || !needsPerson(wait)) continue;
      seen.add(wait);
      for (let people = random.pick([0, 1, 1, 1, 2]); people > 0; people--)
        soon(
          () => (wait.event && random.chance(0.5) ? sendEvent(users, run, wait.event) : decide(users, run, wait)),
          50,
        );
    }
  };

  world.storming = true;
  network.weather = settings.weather;
  for (let count = settings.dispatches; count > 0; count--) soon(() => dispatch(users), 50);
  await loop.sleep(settings.stormMs);
  world.storming = false;
  network.weather = CALM;
  world.healedMs = Math.max(troubledUntilMs, loop.nowMs) + (settings.weather.slow > 0 ? DELAY_MS_MAX : 0);
  world.trace(() => `the storm is over, with ${history.runs.size} Runs`);
}

/** Does for a Run only what nothing but a person or a limit of days could do. More would hide a Run that is stuck. */
function attend(users: Users, run: RunHistory): void {
  const { history, loop, healedMs } = users.world;
  const { maxWaitSeconds, maxRunningSeconds } = run.limits;
  if (run.isParked && maxWaitSeconds > SHORT_SECONDS_MAX)
    for (const wait of run.openWaits.filter(needsPerson)) decide(users, run, wait);
  if (continuesNewer(history, run) && !run.stop && loop.nowMs > healedMs + UPGRADE_PATIENCE_MS) interrupt(users, run);
  const hung = run.inFlight(run.toolCalls).some(({ hangs }) => hangs);
  if (hung && !run.stop && maxRunningSeconds > SHORT_SECONDS_MAX) interrupt(users, run);
}

/** What the simulation is still waiting for. */
export function unfinished({ history }: World, cluster: Cluster): string | undefined {
  const run = [...history.runs.values()].find((run) => !run.settlement && !isLeftAlone(history, run));
  if (run) return `${run.label} has not settled`;
  const call = history.userCalls.find(({ endMs }) => endMs === undefined);
  if (call) return `a ${call.method} has no answer`;
  const reader = history.readers.find(({ ended, run }) => !ended && (run.settlement || run.plant));
  if (reader) return `a ${reader.method} of ${reader.run.label} has not ended`;
  return cluster.closing > 0 ? "a service has not finished shutting down" : undefined;
}

/** Publishes, storms, heals, and lasts until all is finished. `onRound` is called twice a second after the storm. */
export async function tellStory(world: World, cluster: Cluster, onRound: () => void): Promise<void> {
  const { loop, history, settings } = world;
  const users = new Users(world, cluster);
  await loop.sleep(10);
  await publish(world, users);
  await storm(world, cluster, users);
  // A request whose caller gave up can still arrive, and start a Run.
  const quietMs =
    loop.nowMs + (settings.weather.lost + settings.weather.duplicated + settings.weather.slow > 0 ? DELAY_MS_MAX : 0);
  do {
    while (loop.nowMs < quietMs || unfinished(world, cluster)) {
      const idle = history.userCalls.every(({ endMs }) => endMs !== undefined);
      for (const run of history.runs.values()) if (idle && !run.settlement && !run.plant) attend(users, run);
      await loop.sleep(ROUND_MS);
      onRound();
    }
    for (const run of history.runs.values()) {
      run.lastStatus = await users.call("status", { runId: run.runId }).then(
        ({ status }) => status,
        (error) => error,
      );
      if (run.childWaits.length === 0 || !run.settlement || history.treeOf(run).some(({ plant }) => plant)) continue;
      run.lastTotals = (await users.call("report", { runId: run.runId })).report?.totals;
    }
  } while (unfinished(world, cluster));
}
