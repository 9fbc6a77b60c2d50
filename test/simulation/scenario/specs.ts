import { BUILTIN_TOOL_NAMES } from "../../../core/spec/names.js";
import type { AgentSpec } from "../../../core/spec/schema.js";
import type { World } from "../world.js";
import { TOOLS } from "./tools.js";

/** A limit is either far below this, and left to run out, or its default, which no simulation lasts for. */
export const SHORT_SECONDS_MAX = 60;

function agent({ random }: World): AgentSpec {
  const maybe = (probability: number, values: number[]) =>
    random.chance(probability) ? random.pick(values) : undefined;
  const tools = [...new Set(Array.from({ length: random.int(1, 4) }, () => random.pick(TOOLS).name))];
  return {
    name: "agent",
    instructions: "Work.",
    model: "random",
    tools: [...tools, ...random.some(BUILTIN_TOOL_NAMES, 0.25)],
    approvalSelectors: random.chance(0.25) ? [random.pick(["@write", "@all", tools[0]])] : [],
    limits: {
      maxTurns: random.pick([2, 4, 8, 8]),
      maxRunningSeconds: maybe(0.2, [0.02, 1, 8]),
      maxQueueSeconds: maybe(0.1, [0.01, 1, 8]),
      maxWaitSeconds: maybe(0.25, [0.01, 1, 5]),
      maxHistoryRecords: maybe(0.2, [0, 15]),
      maxModelRetries: maybe(0.3, [0, 1]),
      retryBackoffSeconds: maybe(0.7, [0, 0.01]),
      modelIdleSeconds: random.pick([1, 6]),
      maxCrashes: maybe(0.2, [1, 2]),
      stopGraceSeconds: maybe(0.5, [0, 0.01, 1]),
      finishGraceSeconds: random.pick([0, 0.5, 8, 20]),
    },
  };
}

/** Each kind of Spec, by weight. `published` holds the hashes of earlier ones, for a Spec that refers to others. */
const KINDS: [number, (world: World, published: readonly string[]) => object][] = [[1, agent]];

export const randomSpec = (world: World, published: readonly string[]): object =>
  world.random.weighted(KINDS)(world, published);
