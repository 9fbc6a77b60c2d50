import type { z } from "zod";
import { SpecValidationError, type Problem } from "../errors.js";
import { at } from "./wording.js";

/** The message is for reading; `problems` holds them all. */
const PROBLEMS_IN_MESSAGE_MAX = 20;
/** A problem can take a thousand times the memory of the text that caused it. */
export const PROBLEMS_MAX = 5000;

const TYPE_WORDS: Partial<Record<string, string>> = {
  string: "text",
  array: "a list",
  tuple: "a list",
  object: "an object",
  record: "an object",
};

export function invalidSpec(problems: Problem[]): SpecValidationError {
  const lines = problems.slice(0, PROBLEMS_IN_MESSAGE_MAX).map(({ path, message }) => {
    return path === "" ? message : `${path}: ${message}`;
  });
  if (problems.length > lines.length) lines.push(`and ${problems.length - lines.length} more`);
  const separator = lines.length > 1 ? "\n  " : " ";
  return new SpecValidationError(["The Spec is not valid:", ...lines].join(separator), { problems });
}

/** Gathers what is wrong with one Spec. */
export class Problems {
  readonly #found = new Map<string, Problem>();
  /** Paths whose content is malformed. Whatever else is found there follows from that. */
  readonly #malformed = new Set<string>();
  #count = 0;

  get list(): Problem[] {
    return [...this.#found.values()];
  }

  add(path: string, message: string): void {
    if (++this.#count > PROBLEMS_MAX)
      throw invalidSpec([...this.list, { path: "", message: "there are more problems than can be listed" }]);
    if (!this.#malformed.has(path)) this.#found.set(`${path} ${message}`, { path, message });
  }

  addMalformed(path: string, message: string): void {
    this.add(path, message);
    this.#malformed.add(path);
  }

  addIssues(issues: readonly z.core.$ZodIssue[], parent = ""): void {
    for (const issue of issues) {
      const path = at(parent, ...issue.path);
      // The form that has the value's type is the one that was meant.
      const meant = issue.code === "invalid_union" && issue.errors.find((form) => !form.some(isOfOtherType));
      if (meant) this.addIssues(meant, path);
      else if (issue.code !== "unrecognized_keys") this.addMalformed(path, issue.message);
      else for (const key of issue.keys) this.addMalformed(at(path, key), "is not a known key");
    }
  }
}

const isOfOtherType = ({ code, path }: z.core.$ZodIssue): boolean => code === "invalid_type" && path.length === 0;

/** Words for a value of the wrong type, where the schema has none of its own. */
export function describeIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code !== "invalid_type") return undefined;
  const expected = TYPE_WORDS[issue.expected] ?? issue.expected;
  if (issue.input === undefined && issue.path?.length) return "is required";
  if (issue.input === null || issue.input === undefined) return `must be ${expected}, but is empty`;
  const found = Array.isArray(issue.input) ? "array" : typeof issue.input;
  return `must be ${expected}, but is ${TYPE_WORDS[found] ?? `a ${found}`}`;
}
