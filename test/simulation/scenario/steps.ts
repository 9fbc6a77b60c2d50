import type { AgentSpec, StepSpec, WorkflowSpec } from "../../../core/spec/schema.js";
import type { Condition, Value } from "../../../core/spec/types.js";
import { EVENTS } from "./model.js";
import type { Place } from "./specs.js";
import { isServed } from "./tools.js";

interface Children {
  agent(): AgentSpec;
  workflow(steps?: StepSpec[]): WorkflowSpec;
}

/** Writes the Steps of one workflow. */
class Writer {
  #count = 0;

  constructor(
    private readonly place: Place,
    private readonly children: Children,
  ) {}

  get #random() {
    return this.place.world.random;
  }

  #maybe<Item>(probability: number, make: () => Item): Item | undefined {
    return this.#random.chance(probability) ? make() : undefined;
  }

  /** `paths` are those in reach, and `nesting` is how many more levels of Steps may hold Steps. */
  list(paths: string[], nesting: number, lengths = [1, 1, 2]): StepSpec[] {
    const random = this.#random;
    const inReach = [...paths];
    return Array.from({ length: random.pick(lengths) }, () => {
      const id = `s${++this.#count}`;
      const step = {
        id,
        ...(nesting > 0 && random.chance(0.4) ? this.#holder([...inReach], nesting - 1) : this.#leaf(inReach)),
        when: this.#maybe(0.12, () => this.#condition(inReach)),
        retry: this.#maybe(0.35, () => ({ times: random.int(1, 2), backoffSeconds: random.pick([0, 0.01, 1]) })),
        timeoutSeconds: this.#maybe(0.25, () => random.spread(0.003, 3)),
        onFailure: this.#maybe(0.35, () => "continue"),
      };
      inReach.push(`steps.${id}`);
      return step as StepSpec;
    });
  }

  #value(paths: string[]): Value {
    const path = this.#random.pick(paths);
    return this.#random.weighted<Value>([
      [4, { $ref: path }],
      [3, { $text: `Of {{${path}}}.` }],
      [3, { n: 1 }],
      [0.5, { $ref: "input.missing" }],
    ]);
  }

  #condition(paths: string[]): Condition {
    const path = this.#random.pick(paths);
    return this.#random.pick<Condition>([
      { exists: path },
      { not: { exists: path } },
      { any: [{ equals: [{ $ref: path }, 0] }, { lessThan: [1, 2] }] },
      { all: [{ is: true }, { greaterThan: [{ $ref: "input.n", default: this.#random.int(0, 2) }, 1] }] },
    ]);
  }

  #leaf(paths: string[]): object {
    const random = this.#random;
    const { tools, levels } = this.place;
    const served = tools.filter(isServed);
    const n = random.chance(0.05) ? { $ref: "input" } : 1;
    return random.weighted<() => object>([
      [6, () => ({ kind: "tool", tool: random.pick(served), input: { n } })],
      [levels > 0 ? 5 : 0, () => ({ kind: "agent", agent: this.children.agent(), input: this.#value(paths) })],
      [levels > 0 ? 4 : 0, () => ({ kind: "workflow", workflow: this.children.workflow(), input: { n } })],
      [1, () => ({ kind: "map", value: this.#value(paths) })],
      [1, () => ({ kind: "sleep", seconds: random.pick([0, 0.01, 2]) })],
      [1, () => ({ kind: "wait", event: random.pick(EVENTS) })],
      [1, () => ({ kind: "human", question: "Which?" })],
    ])();
  }

  #holder(paths: string[], nesting: number): object {
    const random = this.#random;
    const list = (...more: string[]) => this.list([...paths, ...more], nesting);
    return random.pick<() => object>([
      () => ({ kind: "parallel", branches: { left: list(), right: list() } }),
      () => ({
        kind: "branch",
        cases: [{ when: this.#condition(paths), steps: list() }],
        otherwise: this.#maybe(0.6, list),
      }),
      () => ({
        kind: "foreach",
        items: [1, 2, 3].slice(0, random.pick([0, 1, 2, 2, 3])),
        as: "each",
        concurrency: this.#maybe(0.5, () => random.int(1, 2)),
        onItemFailure: random.pick([undefined, "fail", "skip", "record"]),
        steps: list("each", "index"),
      }),
      () => ({
        kind: "loop",
        initial: 0,
        steps: list("previous", "index"),
        until: { equals: [{ $ref: "index" }, random.int(0, 2)] },
        maxIterations: this.#maybe(0.3, () => 2),
      }),
    ])();
  }
}

export const randomSteps = (place: Place, children: Children): StepSpec[] =>
  new Writer(place, children).list(["input"], place.levels > 1 ? 1 : 2, [1, 2, 2, 3]);

/** A cheap start makes the log long enough for executors to keep its fold while it is parked. */
export function longSteps(place: Place, children: Children): StepSpec[] {
  const steps: StepSpec[] = [{ id: "copy", kind: "map", value: { $ref: "item" } }];
  const items = Array.from({ length: place.world.random.pick([25, 60]) }, (_, item) => item);
  return [{ id: "many", kind: "foreach", items, steps }, ...randomSteps(place, children)];
}

/** Children side by side, which compete for their parent's room, its budget and its events. */
export function batchSteps({ world: { random } }: Place, children: Children): StepSpec[] {
  const child = random.pick([
    () => ({ kind: "agent" as const, agent: children.agent(), input: "Help." }),
    () => ({ kind: "workflow" as const, workflow: children.workflow() }),
    () => ({
      kind: "workflow" as const,
      workflow: children.workflow([{ id: "hear", kind: "wait", event: EVENTS[0] }]),
    }),
  ])();
  const options = {
    retry: { times: random.int(0, 1), backoffSeconds: 0 },
    timeoutSeconds: random.chance(0.5) ? random.spread(0.02, 3) : undefined,
  };
  const steps = [{ id: "one", ...child, ...options }];
  return [{ id: "all", kind: "foreach", items: [1, 2, 3].slice(0, random.int(2, 3)), onItemFailure: "record", steps }];
}
