import { parsePath, splitText, type Key } from "../workflow/path.js";
import { fieldsOf, isFields, itemsOf } from "./loose.js";
import type { Problems } from "./problems.js";
import { TEXT, canBe, childOf, shapeOfJson, unionOf, wordsFor, type Form, type Shape } from "./shape.js";
import { at, quoted, suggestion } from "./wording.js";

/** `later` gathers the checks of paths into a value whose Shape is not known until its loop has been read. */
export interface Root {
  shape: Shape;
  later?: ((shape: Shape) => void)[];
}

const FORMS = ["$literal", "$text", "$ref"];
const FORMS_SEARCHED_MAX = 4;
const FORM_RULE = 'keys that start with $ are "$ref", "$text" and "$literal"; put other ones inside a $literal';
const SEEN_RULE = "a path reaches the earlier Steps of its own list and of the lists around it";
const ROOT_RULES: Partial<Record<string, string>> = {
  item: 'exists only within a foreach that has no "as"',
  index: "exists only within a foreach or a loop",
  previous: "exists only within a loop",
};

/** Checks the Values and conditions of one workflow against what can be seen from the place that has been reached. */
export class ValueChecker {
  readonly roots = new Map<string, Root>();
  readonly steps = new Map<string, { steps: Shape; errors: Shape }>();

  constructor(private readonly problems: Problems) {}

  value(value: unknown, path: string): Shape {
    const keys = isFields(value) ? Object.keys(value) : [];
    if (!isFields(value) || !keys.some((key) => key.startsWith("$")))
      return shapeOfJson(value, (item, key) => this.value(item, at(path, key)));

    const form = FORMS.find((key) => key in value);
    for (const key of keys) {
      if (key === form || (key === "default" && form === "$ref")) continue;
      if (key.startsWith("$") && !FORMS.includes(key)) this.problems.add(at(path, key), FORM_RULE);
      else if (form) this.problems.add(at(path, key), `cannot stand beside ${form}`);
    }
    if (form === undefined) return undefined;
    const given = value[form];
    if (form === "$literal") return shapeOfJson(given);
    if (typeof given !== "string") return void this.problems.add(at(path, form), "must be text");
    if (form === "$text") return this.#text(given, at(path, form));
    const shape = this.#path(given, at(path, form));
    return value.default === undefined ? shape : unionOf([shape, this.value(value.default, at(path, "default"))]);
  }

  /** A Value that must have one type. */
  typed(value: unknown, path: string, type: Form["type"]): Shape {
    const shape = this.value(value, path);
    if (shape && !canBe(shape, type))
      this.problems.add(path, `must be ${wordsFor([{ type }])}, but is ${wordsFor(shape)}`);
    return shape;
  }

  condition(condition: unknown, path: string): void {
    for (const [form, given] of Object.entries(fieldsOf(condition))) {
      const here = at(path, form);
      if (form === "is") this.typed(given, here, "boolean");
      if (form === "exists" && typeof given === "string") this.#path(given, here);
      if (form === "not") this.condition(given, here);
      if (form === "all" || form === "any")
        itemsOf(given).forEach((part, index) => this.condition(part, at(here, index)));
      if (form !== "equals" && form !== "greaterThan" && form !== "lessThan") continue;
      const [a, b] = itemsOf(given).map((side, index) => this.value(side, at(here, index)));
      if (form === "equals" || (["number", "string"] as const).some((type) => canBe(a, type) && canBe(b, type)))
        continue;
      const found = [a, b].map((shape) => (shape ? wordsFor(shape) : "anything")).join(" with ");
      this.problems.add(here, `must compare two numbers or two texts, but compares ${found}`);
    }
  }

  #text(text: string, path: string): Shape {
    splitText(text).forEach((part, index) => {
      if (index % 2 === 1) this.#path(part, path);
      else if (part.includes("{{")) this.problems.add(path, "has a {{ that no }} closes");
    });
    return TEXT;
  }

  #path(text: string, path: string): Shape {
    const refuse = (why: string) => void this.problems.add(path, `${quoted(text)}: ${why}`);
    const [root, ...keys] = parsePath(text) ?? [];
    if (root === undefined) return refuse('this is not a path such as steps.find.lines[0]["unit price"]');
    if (root === "steps" || root === "errors") {
      if (keys.length === 0) return refuse(`a Step's id must follow ${root}`);
      const id = String(keys.shift());
      const step = this.steps.get(id);
      if (!step) return refuse(`no Step ${quoted(id)} is in reach: ${SEEN_RULE}${suggestion(id, this.steps)}`);
      if (root === "errors" && keys.length > 0 && !canBe(step.errors, "object"))
        return refuse('only a Step with onFailure: "continue" can have an error');
      return follow(step[root], keys, refuse);
    }
    const found = this.roots.get(root);
    if (found?.later) return void found.later.push((shape) => follow(shape, keys, refuse));
    if (found) return follow(found.shape, keys, refuse);
    if (Object.hasOwn(ROOT_RULES, root)) return refuse(`${root} ${ROOT_RULES[root]}`);
    if (this.steps.has(root)) return refuse(`a Step's output is at steps.${root}`);
    const roots = new Set([...this.roots.keys(), "steps", "errors"]);
    return refuse(`no path starts with ${quoted(root)}${suggestion(root, roots, "here")}`);
  }
}

function follow(start: Shape, keys: Key[], refuse: (why: string) => undefined): Shape {
  let shape = start;
  for (const key of keys) {
    if (!shape) break;
    const inner = unionOf(shape.map((form) => childOf(form, key)));
    if (inner?.length === 0) {
      const objects = shape.filter((form) => form.type === "object").slice(0, FORMS_SEARCHED_MAX);
      const hints = objects.map(({ fields }) => suggestion(String(key), fields, "keys"));
      const hint = hints.find((words) => words.endsWith("?")) ?? hints[0] ?? "";
      const holder = wordsFor(shape) || "what cannot exist";
      return refuse(`there can be no ${typeof key === "number" ? `[${key}]` : quoted(key)} in ${holder}${hint}`);
    }
    shape = inner;
  }
  return shape;
}
