import { InvalidArgument } from "../core/errors.js";
import { isFields } from "../core/spec/loose.js";
import { SPEC_NESTING_MAX, isPlain } from "../core/spec/plain.js";
import type { Condition, Value } from "../core/spec/types.js";
import { splitText } from "../core/workflow/path.js";
import type { Computed, Expression, Ref, Resolved, Test } from "./workflow-types.js";

/** What each reference is written as. */
const written = new WeakMap<object, Record<string, Value>>();

/** What the callback in progress has made and not yet put to use, each with its name. */
let unused: Map<unknown, string> | undefined;

function made<Made>(thing: Made, name: string): Made {
  unused?.set(thing, name);
  return thing;
}

function writtenOf(given: unknown): Record<string, Value> | undefined {
  unused?.delete(given);
  return written.get(given as object);
}

function standIn<T>(value: Record<string, Value>, name: string, child?: (key: string) => unknown): T {
  const refuse = (): never => {
    throw new InvalidArgument(
      `${name} stands for a value that exists only once the workflow runs, so JavaScript cannot compute with, call, ` +
        "spread or change it. Use text`…` to put it in a text, expr to compare it, and foreach to go through it.",
    );
  };
  const get = (_: unknown, key: string | symbol): unknown => {
    unused?.delete(proxy);
    return typeof key === "string" && child ? child(key) : refuse();
  };
  // The target is a function, so that `list.map(…)` gets this error too.
  const proxy = new Proxy(() => {}, { get, apply: refuse, ownKeys: refuse, has: refuse, set: refuse });
  written.set(proxy, value);
  return proxy as T;
}

function spelt(key: string): string {
  if (/^(?:0|[1-9]\d{0,8})$/.test(key)) return `[${key}]`;
  if (/^[A-Za-z_][\w-]*$/.test(key)) return `.${key}`;
  // A brace would end the path early within a text.
  return `[${JSON.stringify(key).replaceAll("{", "\\u007b").replaceAll("}", "\\u007d")}]`;
}

const refTo = (path: string): unknown =>
  standIn({ $ref: path }, path, (key) => made(refTo(path + spelt(key)), path + spelt(key)));

/** Whether a path can exist is for the compiler and for `build()` to say. */
const ROOTS = new Proxy({}, { get: (_, root) => refTo(String(root)) });

/** `a && b`, `a || b` and `a ? b : c` cannot be trapped, but each leaves something that was made unused. */
function called<Result>(given: unknown, convert: (value: unknown) => Result): Result {
  if (typeof given !== "function" || writtenOf(given)) return convert(given);
  const outer = unused;
  const own = (unused = new Map<unknown, string>());
  try {
    const result = convert((given as (refs: unknown) => unknown)(ROOTS));
    const [name] = own.values();
    if (!name) return result;
    throw new InvalidArgument(
      `${name} is left out of what its callback gives. JavaScript's &&, || and ?: run when the Spec is built; ` +
        "use expr.all, expr.any, expr.orElse or a branch Step.",
    );
  } finally {
    unused = outer;
  }
}

/** What is not JSON, or is too deep, is left for `build()` to refuse by its path. */
function valueOf(given: unknown, holders: unknown[] = []): Value {
  const known = writtenOf(given);
  if (known) return known;
  if (!isPlain(given) || holders.includes(given) || holders.length > SPEC_NESTING_MAX) return given as Value;
  const within = [...holders, given];
  if (Array.isArray(given)) return given.map((item) => valueOf(item, within));
  return Object.fromEntries(Object.entries(given).map(([key, item]) => [key, valueOf(item, within)]));
}

function conditionOf(test: unknown): Condition {
  if (writtenOf(test)) return { is: valueOf(test) };
  if (isFields(test)) return valueOf(test) as Condition;
  throw new InvalidArgument(
    `A condition must be a reference or come from expr, but is ${typeof test === "boolean" ? test : typeof test}. ` +
      "JavaScript's ===, ! and && run when the Spec is built; use expr.equals, expr.not and expr.all.",
  );
}

/** A Value, from one that is given as it is or by a callback. */
export function valueFrom(given: unknown): Value | undefined {
  return called(given, (value) => {
    if (value !== undefined || given === undefined) return valueOf(value);
    throw new InvalidArgument(
      "A callback gave no value. To give an object from an arrow function, write () => ({ … }).",
    );
  });
}

export const conditionFrom = (given: unknown): Condition | undefined =>
  given === undefined ? undefined : called(given, conditionOf);

function pathOf(ref: unknown, user: string): string {
  const { $ref, default: fallback } = writtenOf(ref) ?? {};
  if (typeof $ref === "string" && fallback === undefined) return $ref;
  throw new InvalidArgument(
    `${user} takes a plain reference, such as input.name. Work out anything else in a map Step first.`,
  );
}

/** A text with values in it: text`Order ${input.id} is late.` What is not text is written as JSON. */
export function text(
  strings: TemplateStringsArray,
  ...values: (Computed<unknown> | string | number | boolean)[]
): Computed<string> {
  let whole = "";
  let words = "";
  const endWords = (next: string) => {
    // There is no escape, and words that came from a user must not turn into a path.
    if (words.includes("{{"))
      throw new InvalidArgument("A text cannot hold {{. Put such words in a map Step, and refer to that.");
    whole += words + next;
    words = "";
  };
  strings.forEach((string, index) => {
    words += string;
    if (index === values.length) return endWords("");
    const value = values[index];
    const inner = writtenOf(value)?.$text;
    if (typeof value === "string" || typeof value === "number" || typeof value === "boolean") words += String(value);
    else if (typeof inner !== "string") endWords(`{{${pathOf(value, "text")}}}`);
    else splitText(inner).forEach((part, at) => (at % 2 === 0 ? (words += part) : endWords(`{{${part}}}`)));
  });
  return standIn({ $text: whole }, "A text");
}

type Widened<T> = T extends string ? string : T extends number ? number : T;
type Ordered = Expression<number> | Expression<string>;

/** Conditions, and the values that plain JavaScript cannot spell. */
export const expr = {
  equals: <A>(a: A, b: NoInfer<Expression<Resolved<A>> | Computed<Widened<Resolved<A>> | null>>): Condition =>
    made({ equals: [valueOf(a), valueOf(b)] }, "expr.equals(…)"),
  greaterThan: <A extends Ordered>(a: A, b: NoInfer<Expression<Widened<Resolved<A>>>>): Condition =>
    made({ greaterThan: [valueOf(a), valueOf(b)] }, "expr.greaterThan(…)"),
  lessThan: <A extends Ordered>(a: A, b: NoInfer<Expression<Widened<Resolved<A>>>>): Condition =>
    made({ lessThan: [valueOf(a), valueOf(b)] }, "expr.lessThan(…)"),
  /** Holds if the path leads to something other than `null`. */
  exists: (ref: Computed<unknown>): Condition => made({ exists: pathOf(ref, "expr.exists") }, "expr.exists(…)"),
  not: (test: Test): Condition => made({ not: conditionOf(test) }, "expr.not(…)"),
  all: (...tests: Test[]): Condition => made({ all: tests.map(conditionOf) }, "expr.all(…)"),
  any: (...tests: Test[]): Condition => made({ any: tests.map(conditionOf) }, "expr.any(…)"),

  /** The value at a path, or the fallback where there is `null` or nothing. */
  orElse<R extends Computed<unknown>, const Fallback extends NonNullable<unknown> | null>(
    ref: R,
    fallback: Fallback,
  ): Computed<unknown extends Resolved<R> ? never : NonNullable<Resolved<R>> | Resolved<Fallback>> {
    return standIn({ $ref: pathOf(ref, "expr.orElse"), default: valueOf(fallback) }, "expr.orElse(…)");
  },

  /** Tells the compiler what a reference stands for, such as a person's answer. Nothing checks it. */
  typed: <T>(ref: Computed<unknown>): Ref<T> => ref as Ref<T>,

  /** JSON that is left as it is, even if it has keys that start with `$`. */
  literal: <T>(json: T): Computed<T> => standIn({ $literal: json as Value }, "expr.literal(…)"),
};
