import type { z } from "zod";
import { PROBLEMS_MAX, describeIssue } from "./problems.js";

// zod copies every issue at each level above it and passes them on as arguments, so a long list of bad entries would
// exhaust memory or the stack. A check is given no context, so the count for the parse under way is kept here.
let kept = new Set<object>();

/** Drops the issues that come after as many as are ever listed. */
export function bounded<Schema extends z.ZodType>(schema: Schema): Schema {
  return schema.superRefine(
    (_, { issues }) => {
      let length = 0;
      for (const issue of issues) {
        if (kept.size <= PROBLEMS_MAX) kept.add(issue);
        if (kept.has(issue)) issues[length++] = issue;
      }
      issues.length = length;
    },
    { when: ({ issues }) => issues.length > 0 },
  );
}

export function parseBounded<Output>(schema: z.ZodType<Output>, document: unknown): z.ZodSafeParseResult<Output> {
  try {
    return schema.safeParse(document, { error: describeIssue });
  } finally {
    kept = new Set();
  }
}
