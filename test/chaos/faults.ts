import { setTimeout as sleep } from "node:timers/promises";
import type { Random } from "../simulation/machine/random.js";
import { SERVICES, type Cluster } from "./cluster.js";

export interface Fault {
  action: "kill" | "freeze" | "cut";
  /** A kind of part, `leader` for the JetStream leader, or `active` for the active scheduler. */
  target: string;
  /** Chooses among the parts of that kind. */
  which: number;
  ms: number;
  /** A cut from the NATS nodes alone, which leaves a service its callers and a node its clients. */
  partial: boolean;
  /** Whether a cut's connections are lost when it mends. */
  reset: boolean;
}

export const TARGETS = ["leader", "nats", "postgres", "active", ...SERVICES];
/** Faults at a time, each on another kind of part. */
const LANES = 2;

const kindOf = ({ target }: Fault): string => ({ leader: "nats", active: "scheduler" })[target] ?? target;

/** Every action on every target, in a seeded order, and then all again. The longest outlast a Lease. */
export function planFaults(random: Random, count: number, targets = TARGETS): Fault[] {
  const faults: Fault[] = [];
  while (faults.length < count) {
    const deck = targets.flatMap((target) =>
      (["kill", "freeze", "cut"] as const).map((action) => ({ action, target })),
    );
    while (deck.length > 0 && faults.length < count) {
      const [{ action, target }] = deck.splice(random.int(0, deck.length - 1), 1);
      const ms = action === "kill" ? random.int(100, 6000) : random.int(1000, 16_000);
      const partial = action === "cut" && !["postgres", "executor"].includes(target) && random.chance(0.5);
      faults.push({ action, target, which: random.int(0, 5), ms, partial, reset: random.chance(0.5) });
    }
  }
  return faults;
}

async function victimOf(cluster: Cluster, { target, which }: Fault): Promise<string> {
  if (target === "leader") return cluster.leader();
  if (target === "active") return cluster.activeScheduler();
  const names = cluster.named(target);
  return names[which % names.length];
}

/** Resolves once the victim is ready again. */
export async function inflict(cluster: Cluster, fault: Fault, say: (line: string) => void): Promise<void> {
  const { action, target, ms, partial, reset } = fault;
  const name = await victimOf(cluster, fault);
  const part = cluster.parts.get(name)!;
  const role = name.startsWith(target) ? "" : ` (${target})`;
  say(`${action} ${name}${role}${partial ? " from the NATS nodes" : ""} for ${(ms / 1000).toFixed(1)} s`);
  if (action === "kill") {
    await part.kill();
    await sleep(ms);
    await cluster.revive(name);
  } else if (action === "freeze") {
    part.freeze();
    await sleep(ms);
    part.thaw();
  } else {
    const mend = cluster.network.cut((from, to) => from === name && (!partial || to.startsWith("nats")));
    await sleep(ms);
    mend(reset);
  }
  await cluster.ready(name);
}

/** Gives each fault its turn, in order, as soon as no other of its kind is under way. */
export async function inTurns(faults: Fault[], turn: (fault: Fault) => Promise<void>): Promise<void> {
  const left = [...faults];
  const busy = new Set<string>();
  const lane = async (): Promise<void> => {
    while (left.length > 0) {
      const index = left.findIndex((fault) => !busy.has(kindOf(fault)));
      if (index < 0) return;
      const [fault] = left.splice(index, 1);
      busy.add(kindOf(fault));
      await turn(fault);
      busy.delete(kindOf(fault));
    }
  };
  await Promise.all(Array.from({ length: LANES }, lane));
}
