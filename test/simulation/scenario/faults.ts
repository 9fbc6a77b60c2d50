import type { Cluster, Node } from "../cluster.js";
import type { RunHistory } from "../history.js";
import type { World } from "../world.js";

/** Gives how long it lasts. */
type Fault = (world: World, cluster: Cluster, node: Node) => number;

/** Around each of the scheduler's thresholds: a blip, a tenth of a Lease, and a whole one. */
function outageMs({ random, settings }: World): number {
  const [min, max] = random.pick([
    [0.0002, 0.05],
    [0.05, 0.3],
    [0.7, 1.8],
  ]);
  return settings.leaseMs * random.spread(min, max);
}

function restartLater(world: World, node: Node): number {
  const ms = outageMs(world);
  world.loop.after(world.loop.outside, ms, () => node.start());
  return ms;
}

const crash: Fault = (world, _, node) => {
  node.crash();
  return restartLater(world, node);
};

const shutDown: Fault = (world, cluster, node) => {
  const { loop } = world;
  const ms = outageMs(world);
  cluster.closing++;
  node.shutDown(() => {
    cluster.closing--;
    // There is one scheduler at a time. Anything else is replaced while it drains.
    if (node !== cluster.scheduler) return;
    node.start();
    world.healedMs = Math.max(world.healedMs, loop.nowMs);
  });
  if (node !== cluster.scheduler) loop.after(loop.outside, ms, () => node.start());
  return ms;
};

const freeze: Fault = (world, _, { process }) => {
  const ms = outageMs(world);
  world.loop.freeze(process, ms);
  return ms;
};

const cutOff: Fault = (world, cluster, node) => {
  const ms = outageMs(world);
  const process = world.random.chance(0.2) ? cluster.storageProcess : node.process;
  process.cutOffUntilMs = Math.max(process.cutOffUntilMs, world.loop.nowMs + ms);
  return ms;
};

const breakStreams: Fault = ({ network }, _, { process }) => {
  for (const stream of [...network.streams]) if (stream.ends.includes(process)) stream.break();
  return 0;
};

/** It is taken for dead and replaced, but works on for a while. For the scheduler that makes two at once. */
const replace: Fault = (world, _, node) => {
  const { process } = node;
  const ms = outageMs(world);
  node.start();
  world.loop.after(world.loop.outside, ms, () => process.kill());
  return ms;
};

/** Every service dies at once, so whatever a tree still needs must be worked out from the logs alone. */
const blackout: Fault = (world, cluster) => {
  const nodes = [cluster.gateway, cluster.scheduler, ...cluster.logs, ...cluster.executors];
  return Math.max(...nodes.filter(({ serving }) => serving).map((node) => crash(world, cluster, node)));
};

const FAULTS = { crash, blackout, shutDown, freeze, cutOff, breakStreams, replace };

export function someFaults({ random }: World): (keyof typeof FAULTS)[] {
  const all = Object.keys(FAULTS) as (keyof typeof FAULTS)[];
  return [random.pick(all), ...random.some(all, 0.4)];
}

/** Strikes one service, most often the executor that holds the Run. Gives when that will be over. */
export function strike(world: World, cluster: Cluster, kind: keyof typeof FAULTS, run: RunHistory): number {
  const { random, history, loop } = world;
  const holding = history.executors.get(run.holder?.executor ?? "");
  const node = random.weighted<Node>([
    [5, cluster.executors.find(({ process }) => process === holding) ?? random.pick(cluster.executors)],
    [1, random.pick(cluster.executors)],
    [3, cluster.scheduler],
    [2, random.pick(cluster.logs)],
    [1, cluster.gateway],
  ]);
  if (!node.serving) return loop.nowMs;
  const { process } = node;
  history.faults.push({ kind, process });
  const ms = FAULTS[kind](world, cluster, node);
  world.trace(() => `fault: ${kind} ${process.name} for ${ms.toFixed(1)} ms`);
  return loop.nowMs + ms;
}
