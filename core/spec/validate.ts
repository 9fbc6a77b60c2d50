import type { ValidationContext } from "./check-tree.js";
import type { Spec } from "./types.js";
import { parseSpecIn } from "./version.js";

export type { ValidationContext };

/** Throws one `SpecValidationError` with the problems of structure and of context together. */
export function validateSpec(input: unknown, context: ValidationContext = {}): Spec {
  return parseSpecIn(context, input);
}
