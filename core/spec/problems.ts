import type { z } from "zod";
import { SpecValidationError, type Problem } from "../errors.js";

/** The message is for reading; `problems` holds them all. */
const PROBLEMS_IN_MESSAGE_MAX = 20;
const KEY_CHARS_MAX = 80;

const TYPE_WORDS: Partial<Record<string, string>> = { string: "text", array: "a list", object: "an object" };

export function invalidSpec(problems: Problem[]): SpecValidationError {
  const lines = problems.slice(0, PROBLEMS_IN_MESSAGE_MAX).map(({ path, message }) => {
    return path === "" ? message : `${path}: ${message}`;
  });
  if (problems.length > lines.length) lines.push(`and ${problems.length - lines.length} more`);
  const separator = lines.length > 1 ? "\n  " : " ";
  return new SpecValidationError(["The Spec is not valid:", ...lines].join(separator), { problems });
}

/** Words for a value of the wrong type, where the schema has none of its own. */
export function describeIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code !== "invalid_type") return undefined;
  const expected = TYPE_WORDS[issue.expected] ?? issue.expected;
  if (issue.input === undefined && issue.path?.length) return "is required";
  if (issue.input === null || issue.input === undefined) return `must be ${expected}, but is empty`;
  const found = Array.isArray(issue.input) ? "array" : typeof issue.input;
  return `must be ${expected}, but is ${TYPE_WORDS[found] ?? `a ${found}`}`;
}

export function problemsOf(issues: readonly z.core.$ZodIssue[], parent: readonly PropertyKey[] = []): Problem[] {
  return issues.flatMap((issue) => {
    const path = [...parent, ...issue.path];
    if (issue.code === "unrecognized_keys") {
      return issue.keys.map((key) => ({ path: formatPath([...path, key]), message: "is not a known key" }));
    }
    if (issue.code === "invalid_union") {
      // The form that has the value's type is the one that was meant.
      const meant = issue.errors.find((form) => !form.some((it) => it.code === "invalid_type" && it.path.length === 0));
      if (meant) return problemsOf(meant, path);
    }
    return [{ path: formatPath(path), message: issue.message }];
  });
}

function formatPath(path: readonly PropertyKey[]): string {
  const parts = path.map((key, depth) => {
    if (typeof key !== "string") return `[${String(key)}]`;
    if (key.length > KEY_CHARS_MAX) return `[${JSON.stringify(`${key.slice(0, KEY_CHARS_MAX)}…`)}]`;
    if (!/^[A-Za-z_$][\w$-]*$/.test(key)) return `[${JSON.stringify(key)}]`;
    return depth === 0 ? key : `.${key}`;
  });
  return parts.join("");
}
