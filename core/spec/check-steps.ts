import { misfitsOf } from "./check-input.js";
import { ValueChecker, type Root } from "./check-values.js";
import { fieldsOf, itemsOf, type Fields } from "./loose.js";
import type { Problems } from "./problems.js";
import { NOTHING, NULL, NUMBER, TEXT, arrayOf, itemOf, objectOf, unionOf, type Shape } from "./shape.js";
import { at, quoted } from "./wording.js";

/** What a Spec or tool takes and gives. */
export interface Signature {
  input?: Shape;
  output?: Shape;
}

/** Told of each thing that a Step calls. */
export interface Callees {
  tool(name: unknown, path: string): Signature;
  child(spec: unknown, isWorkflow: boolean, path: string): Signature;
}

const FAILURE = objectOf([
  ["code", TEXT],
  ["message", TEXT],
]);
const FAILED_ITEM = objectOf([["error", FAILURE]]);

/** Reads the Steps of one workflow in the order in which they run, working out the Shape of each one's output. */
export class StepChecker {
  readonly #values: ValueChecker;
  readonly #ids = new Set<string>();

  constructor(
    private readonly problems: Problems,
    private readonly callees: Callees,
  ) {
    this.#values = new ValueChecker(problems);
  }

  workflow({ steps, output }: Fields, input: Shape, path: string): Shape {
    this.#values.roots.set("input", { shape: input });
    return this.#list(steps, at(path, "steps"), {}, (last) =>
      output === undefined ? last : this.#values.value(output, at(path, "output")),
    );
  }

  /** `finish` is called while all the list's Steps, and `roots`, are still in reach. */
  #list(steps: unknown, path: string, roots: Record<string, Root> = {}, finish = (last: Shape) => last): Shape {
    const values = this.#values;
    const hidden = Object.keys(roots).map((name) => [name, values.roots.get(name)] as const);
    for (const [name, root] of Object.entries(roots)) values.roots.set(name, root);
    const added: string[] = [];
    let last: Shape;
    itemsOf(steps).forEach((given, index) => {
      const step = fieldsOf(given);
      const { id, when, onFailure } = step;
      const here = at(path, index);
      if (typeof id === "string" && this.#ids.has(id))
        this.problems.add(at(here, "id"), `another Step has the id ${quoted(id)}`);
      if (typeof id === "string") this.#ids.add(id);
      values.condition(when, at(here, "when"));
      const tolerant = onFailure !== undefined && onFailure !== "fail";
      last = unionOf([this.#step(step, here), tolerant || when !== undefined ? NULL : NOTHING]);
      if (typeof id !== "string" || values.steps.has(id)) return;
      values.steps.set(id, { steps: last, errors: unionOf([NULL, tolerant ? FAILURE : NOTHING]) });
      added.push(id);
    });
    const output = finish(last);
    for (const id of added) values.steps.delete(id);
    for (const [name, root] of hidden) {
      if (root) values.roots.set(name, root);
      else values.roots.delete(name);
    }
    return output;
  }

  #step(step: Fields, path: string): Shape {
    const values = this.#values;
    switch (step.kind) {
      case "tool":
        return this.#call(step, path, this.callees.tool(step.tool, at(path, "tool")));
      case "agent":
      case "workflow":
        return this.#call(
          step,
          path,
          this.callees.child(step[step.kind], step.kind === "workflow", at(path, step.kind)),
        );
      case "parallel": {
        const branches = Object.entries(fieldsOf(step.branches));
        return objectOf(branches.map(([name, steps]) => [name, this.#list(steps, at(path, "branches", name))]));
      }
      case "branch":
        return this.#branch(step, path);
      case "foreach":
        return this.#foreach(step, path);
      case "loop":
        return this.#loop(step, path);
      case "map":
        return values.value(step.value, at(path, "value"));
      case "sleep":
        values.typed(step.seconds, at(path, "seconds"), "number");
        if (typeof step.seconds === "number" && step.seconds < 0)
          this.problems.add(at(path, "seconds"), "must not be negative");
        return NULL;
      case "wait":
        if (typeof step.event === "string" && step.event.length > 256)
          this.problems.add(at(path, "event"), "must be at most 256 characters");
        return this.#asking(step.event, at(path, "event"));
      case "human":
        return this.#asking(step.question, at(path, "question"));
      default:
        return undefined;
    }
  }

  #call({ input = {} }: Fields, path: string, callee: Signature): Shape {
    this.#values.value(input, at(path, "input"));
    for (const misfit of misfitsOf(input, callee.input, at(path, "input")))
      this.problems.add(misfit.path, misfit.message);
    return callee.output;
  }

  #asking(text: unknown, path: string): Shape {
    this.#values.typed(text, path, "string");
    if (text === "") this.problems.add(path, "must not be empty");
    return undefined;
  }

  #branch({ cases, otherwise }: Fields, path: string): Shape {
    const outputs = itemsOf(cases).map((given, index) => {
      const { when, steps } = fieldsOf(given);
      this.#values.condition(when, at(path, "cases", index, "when"));
      return this.#list(steps, at(path, "cases", index, "steps"));
    });
    return unionOf([...outputs, otherwise === undefined ? NULL : this.#list(otherwise, at(path, "otherwise"))]);
  }

  #foreach({ items, as, steps, onItemFailure }: Fields, path: string): Shape {
    const shape = itemOf(this.#values.typed(items, at(path, "items"), "array"));
    const roots = { [typeof as === "string" ? as : "item"]: { shape }, index: { shape: NUMBER } };
    const output = this.#list(steps, at(path, "steps"), roots);
    return arrayOf([], unionOf([output, onItemFailure === "record" ? FAILED_ITEM : NOTHING]));
  }

  #loop({ initial = null, steps, until }: Fields, path: string): Shape {
    const first = this.#values.value(initial, at(path, "initial"));
    const later: NonNullable<Root["later"]> = [];
    const roots = { previous: { shape: undefined, later }, index: { shape: NUMBER } };
    return this.#list(steps, at(path, "steps"), roots, (last) => {
      this.#values.condition(until, at(path, "until"));
      for (const check of later) check(unionOf([first, last]));
      return last;
    });
  }
}
