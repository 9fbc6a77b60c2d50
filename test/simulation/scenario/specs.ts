import { DELEGATION_DEPTH_MAX } from "../../../core/limits.js";
import { RUN_CODE } from "../../../core/program.js";
import { BUILTIN_TOOL_NAMES } from "../../../core/spec/names.js";
import type { AgentSpec, WorkflowSpec } from "../../../core/spec/schema.js";
import type { World } from "../world.js";
import { CALL_COST } from "./model.js";
import { batchSteps, longSteps, randomSteps } from "./steps.js";
import { isServed, TOOLS } from "./tools.js";

/** A limit is either far below this, and left to run out, or its default, which no simulation lasts for. */
export const SHORT_SECONDS_MAX = 60;

const SCHEMA = { type: "object", properties: { n: { type: "number" } }, required: ["n"] };

/** Where in a tree a Spec stands. */
export interface Place {
  world: World;
  /** The most that it may use. */
  tools: string[];
  /** How many levels of children it is to have. */
  levels: number;
}

const maybe = <Item>({ random }: World, probability: number, values: readonly Item[]) =>
  random.chance(probability) ? random.pick(values) : undefined;

/** Checks find a Run's Spec by its name, which no other has. */
function named<Spec extends object>({ world, levels }: Place, tool: string | undefined, fields: Spec, limits: object) {
  // In a tree one tight limit would mostly end all before it had grown.
  const tight = (probability: number, values: number[]) => maybe(world, probability / (1 + 2 * levels), values);
  const spec = {
    name: world.tag("spec").replace(/\W/g, ""),
    description: "Works.",
    ...fields,
    approvalSelectors: world.random.chance(0.2) ? [world.random.pick(["@write", "@all", tool ?? "@write"])] : [],
    limits: {
      maxRunningSeconds: tight(0.2, [0.02, 1, 8]),
      maxQueueSeconds: tight(0.1, [0.01, 1, 8]),
      // Publish refuses a Step that would wait for longer than this.
      maxWaitSeconds: tight(0.25, "steps" in fields ? [3, 5] : [0.01, 1, 5]),
      maxHistoryRecords: maybe(world, 0.2, [0, 15]),
      maxCrashes: tight(0.2, [1, 2]),
      stopGraceSeconds: maybe(world, 0.5, [0, 0.01, 1]),
      finishGraceSeconds: world.random.pick([0, 0.5, 8, 20]),
      maxChildren: maybe(world, 0.1, [0, 1, 3]),
      maxOpenChildren: maybe(world, 0.3, [1, 2]),
      maxCost: maybe(world, levels > 0 ? 0.3 : 0.08, [CALL_COST / 2, 2 * CALL_COST, 4 * CALL_COST]),
      ...limits,
    },
  };
  world.history.specs.set(spec.name, spec);
  return spec;
}

function agent(place: Place): AgentSpec {
  const { world, levels } = place;
  const { random } = world;
  const served = place.tools.filter(isServed);
  const tools = [...new Set(Array.from({ length: random.int(1, levels > 0 ? 2 : 4) }, () => random.pick(served)))];
  const granted = [
    ...tools,
    ...random.some([...BUILTIN_TOOL_NAMES, RUN_CODE], 0.25).filter((name) => place.tools.includes(name)),
  ];
  const below = { world, tools: granted, levels: levels - 1 };
  const child = levels === 0 ? undefined : random.chance(0.6) ? agent(below) : workflow(below);
  const isWorkflow = child && "steps" in child;
  const fields = {
    instructions: "Work.",
    model: random.chance(0.2) ? { name: "random", fallbacks: ["random"] } : "random",
    compaction: maybe(world, 0.3, [false, { contextTokens: 256 }, { contextTokens: 500 }]),
    tools: [...granted, ...(isWorkflow ? [child] : [])],
    subagents: child && !isWorkflow ? [child] : undefined,
    outputSchema: maybe(world, 0.2, [SCHEMA]),
  };
  return named(place, child && random.chance(0.5) ? child.name : tools[0], fields, {
    maxTurns: random.pick(levels > 0 ? [2, 3, 4] : [2, 4, 8, 8]),
    maxModelRetries: maybe(world, 0.3, [0, 1]),
    maxRateLimitRetries: maybe(world, 0.3, [0, 1]),
    maxOutputRepairs: maybe(world, 0.4, [0, 1]),
    retryBackoffSeconds: maybe(world, 0.7, [0, 0.01]),
    modelIdleSeconds: random.pick([1, 6]),
  });
}

function workflow(place: Place, stepsOf = randomSteps): WorkflowSpec {
  const { world } = place;
  const below = { ...place, levels: place.levels - 1 };
  const fields = {
    kind: "workflow" as const,
    steps: stepsOf(place, { agent: () => agent(below), workflow: (steps) => workflow(below, steps && (() => steps)) }),
    output: maybe(world, 0.2, [{ from: { $ref: "input" } }, { $text: "Done." }, { $ref: "input.missing" }]),
  };
  return named(place, undefined, fields, { maxSteps: maybe(world, 0.05, [2, 6]) });
}

const root = (world: World, levels: number): Place => ({
  world,
  tools: [...TOOLS.map(({ name }) => name), ...BUILTIN_TOOL_NAMES, RUN_CODE],
  levels,
});
const someLevels = ({ random }: World): number => random.pick([1, 1, 1, 1, 2, DELEGATION_DEPTH_MAX]);

/** Each kind of Spec, by weight. */
const KINDS: [number, (world: World) => object][] = [
  [8, (world) => agent(root(world, 0))],
  [3, (world) => agent(root(world, someLevels(world)))],
  [4, (world) => workflow(root(world, 0))],
  [3, (world) => workflow(root(world, someLevels(world)))],
  [1.5, (world) => workflow(root(world, 1), batchSteps)],
  [0.5, (world) => workflow(root(world, 1), longSteps)],
];

export const randomSpec = (world: World): object => world.random.weighted(KINDS)(world);
