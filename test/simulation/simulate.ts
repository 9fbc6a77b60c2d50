import { approvals } from "./checks/approvals.js";
import { atMostOnce } from "./checks/at-most-once.js";
import { Violation } from "./checks/check.js";
import { children, childStops } from "./checks/children.js";
import { corruptLogs } from "./checks/corrupt-logs.js";
import { decisions } from "./checks/decisions.js";
import { dispatches } from "./checks/dispatches.js";
import { fencing } from "./checks/fencing.js";
import { messages } from "./checks/messages.js";
import { noErrors } from "./checks/no-errors.js";
import { pairedHistory } from "./checks/paired-history.js";
import { programs } from "./checks/programs.js";
import { progress } from "./checks/progress.js";
import { readers } from "./checks/readers.js";
import { recordedFirst } from "./checks/recorded-first.js";
import { restarts } from "./checks/restarts.js";
import { settlement } from "./checks/settlement.js";
import { maxCost, modelLimits, totals } from "./checks/spending.js";
import { steps } from "./checks/steps.js";
import { threadOrder } from "./checks/thread-order.js";
import { Cluster } from "./cluster.js";
import type { History } from "./history.js";
import { runVirtually } from "./machine/globals.js";
import { tellStory, unfinished } from "./scenario/story.js";
import { World } from "./world.js";

/** These hold at every moment, so they are checked even if the story was cut short. */
const ALWAYS = {
  "at-most-once": atMostOnce,
  "recorded-first": recordedFirst,
  fencing,
  "paired-history": pairedHistory,
  "thread-order": threadOrder,
  approvals,
  steps,
  programs,
  children,
  "max-cost": maxCost,
  "model-limits": modelLimits,
  "no-errors": noErrors,
};
const AT_THE_END = {
  settlement,
  restarts,
  "corrupt-logs": corruptLogs,
  decisions,
  dispatches,
  messages,
  readers,
  totals,
  "child-stops": childStops,
};

/** Far more than any story needs, and less than the default limit on running time. */
const STORY_MS_MAX = 600_000;

export interface Outcome {
  history: History;
  failure: { check: string; message: string } | undefined;
}

const failureOf = (check: string, error: unknown): Outcome["failure"] => ({
  check,
  message: error instanceof Violation ? error.message : String((error as Error).stack),
});

function firstFailure(world: World, checks: Record<string, (world: World) => void>): Outcome["failure"] {
  for (const [name, check] of Object.entries(checks)) {
    try {
      check(world);
    } catch (error) {
      return failureOf(name, error);
    }
  }
  return undefined;
}

/** The same seed and code give the same outcome, to the byte. */
export async function simulate(seed: number, tracer?: (line: string) => void): Promise<Outcome> {
  const world = new World(seed, tracer);
  const { loop, random, history } = world;
  let cutShort: Outcome["failure"];
  loop.after(loop.outside, 0, () => {
    world.trace(() => JSON.stringify(world.settings));
    const cluster = new Cluster(world);
    const giveUp = (): void => {
      cutShort = { check: "progress", message: `${unfinished(world, cluster) ?? "a call has no answer"} by the end` };
      loop.stop();
    };
    loop.after(loop.outside, STORY_MS_MAX, giveUp);
    tellStory(world, cluster, progress(world))
      .catch((error) => (cutShort = failureOf("progress", error)))
      .finally(() => loop.stop());
  });
  await runVirtually(loop, random, (error) => world.complain("nothing caught an error", error));
  return { history, failure: firstFailure(world, ALWAYS) ?? cutShort ?? firstFailure(world, AT_THE_END) };
}

export function describeFailure(seed: number, { check, message }: NonNullable<Outcome["failure"]>): string {
  return `Seed ${seed} fails the check "${check}": ${message}\nReplay it: npm run simulate -- --seed ${seed}`;
}
