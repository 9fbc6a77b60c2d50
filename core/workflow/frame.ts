import assert from "node:assert";
import { valueOf } from "../content.js";
import type { Json } from "../json.js";
import type { Step } from "../spec/types.js";
import type { Finished, StepResults } from "./results.js";
import { BadValue, evaluate, kindOf, type Names } from "./values.js";
import { OPEN_STEPS_MAX, roomWithin } from "./width.js";

/** One Step of the Spec, or one list of Steps, at one place in a Run: what it holds, sees and has made. */
export class Frame {
  #items: Json[] | undefined;
  #branches: string[] | undefined;

  constructor(
    private readonly results: StepResults,
    readonly node: Step | Step[],
    readonly path = "",
    readonly parent?: Frame,
    readonly slot = 0,
    /** How many Steps and lists may be open within it, itself included. */
    readonly room = OPEN_STEPS_MAX,
  ) {}

  get finished(): Finished | undefined {
    return this.results.finishedAt(this.path);
  }

  /** The Step that it is, unless it is a list. */
  get step(): Step | undefined {
    return Array.isArray(this.node) ? undefined : this.node;
  }

  /** How many Steps or lists it holds. A loop has no set number. */
  get size(): number {
    const { node } = this;
    if (Array.isArray(node)) return node.length;
    if (node.kind === "parallel") return this.#namesOf(node.branches).length;
    if (node.kind === "branch") return node.cases.length + (node.otherwise ? 1 : 0);
    return node.kind === "foreach" ? this.items.length : 0;
  }

  get items(): Json[] {
    if (this.#items) return this.#items;
    assert(this.step?.kind === "foreach", `${this.path} has no items`);
    const items = evaluate(this.step.items, this.names);
    if (!Array.isArray(items)) throw new BadValue(`items must be a list, and is ${kindOf(items)}`);
    return (this.#items = items);
  }

  child(slot: number): Frame {
    const { node, path } = this;
    const at = (inner: Step | Step[] | undefined, name: string): Frame => {
      assert(inner, `${path} holds nothing at ${slot}`);
      return new Frame(this.results, inner, path + name, this, slot, roomWithin(node, this.room, inner));
    };
    if (Array.isArray(node)) return at(node[slot], `${path && "."}${node[slot]?.id}`);
    if (node.kind === "parallel") {
      const name = this.#namesOf(node.branches)[slot] ?? "";
      return at(node.branches[name], `[${name}]`);
    }
    if (node.kind === "branch")
      return slot < node.cases.length ? at(node.cases[slot]?.steps, `[${slot}]`) : at(node.otherwise, "[otherwise]");
    return at(node.kind === "foreach" || node.kind === "loop" ? node.steps : undefined, `[${slot}]`);
  }

  /** `null` unless it completed. */
  get output(): Json {
    const { finished } = this;
    if (finished?.outcome !== "completed") return null;
    return (finished.value ??=
      finished.output && this.step?.kind !== "sleep" ? valueOf(finished.output) : this.madeOutput());
  }

  /** The output that the Steps within it make up. */
  madeOutput(): Json {
    const { step } = this;
    if (!step) return this.child(this.size - 1).output;
    const held = (): Frame[] => Array.from({ length: this.size }, (_, slot) => this.child(slot));
    switch (step.kind) {
      case "parallel":
        return Object.fromEntries(this.#namesOf(step.branches).map((name, slot) => [name, this.child(slot).output]));
      case "branch":
        return held().find(({ finished }) => finished)?.output ?? null;
      case "foreach":
        return held().flatMap(({ finished, output }): Json[] => {
          if (!finished?.failure) return [output];
          return step.onItemFailure === "skip" ? [] : [{ error: { ...finished.failure } }];
        });
      case "loop": {
        let last = 0;
        while (this.child(last + 1).finished) last++;
        return this.child(last).output;
      }
      default:
        return null;
    }
  }

  #namesOf(branches: Record<string, Step[]>): string[] {
    return (this.#branches ??= Object.keys(branches).sort());
  }

  readonly names: Names = (root, stepId) => {
    if (root === "input") {
      const { input } = this.results;
      return input?.output && (input.value ??= valueOf(input.output));
    }
    const { node, parent, slot } = this;
    if (!Array.isArray(node)) return parent?.names(root, stepId);
    if (root === "steps" || root === "errors") {
      const found = node.findIndex(({ id }) => id === stepId);
      if (found < 0) return parent?.names(root, stepId);
      const step = this.child(found);
      return root === "steps" ? step.output : step.finished?.failure ? { ...step.finished.failure } : null;
    }
    const around = parent?.step;
    if (root === "index" && (around?.kind === "foreach" || around?.kind === "loop")) return slot;
    if (parent && around?.kind === "foreach" && root === (around.as ?? "item")) return parent.items[slot];
    if (parent && around?.kind === "loop" && root === "previous") {
      return slot > 0 ? parent.child(slot - 1).output : evaluate(around.initial ?? null, parent.names);
    }
    return parent?.names(root, stepId);
  };
}
