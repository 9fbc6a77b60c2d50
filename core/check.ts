import type { z } from "zod";
import { InvalidArgument, type ErrorClass } from "./errors.js";

/** Validates at the edge. The error names each field that is wrong, after `what` if that is given. */
export function check<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  what = "",
  Class: ErrorClass = InvalidArgument,
): z.output<Schema> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  throw new Class(`${what && `${what}: `}${describeIssues(result.error.issues)}.`);
}

type Step = PropertyKey | { readonly key: PropertyKey };

/** Enough to fix the input by, however much is wrong with it. */
const ISSUES_SHOWN = 10;

export function describeIssues(issues: readonly { message: string; path?: readonly Step[] | undefined }[]): string {
  const lines = issues.slice(0, ISSUES_SHOWN).map(({ message, path = [] }) => {
    const steps = path.map((step) => String(typeof step === "object" ? step.key : step));
    return steps.length > 0 ? `${steps.join(".")}: ${message}` : message;
  });
  return lines.join("; ") + (issues.length > ISSUES_SHOWN ? `; and ${issues.length - ISSUES_SHOWN} more` : "");
}

/** Users' code can throw anything. Only an object's `message` is shown, as its other fields may hold secrets. */
export function messageOf(error: unknown): string {
  if (Object(error) !== error) return String(error);
  const { message } = error as { message?: unknown };
  return typeof message === "string" ? message : "an object with no message was thrown";
}
