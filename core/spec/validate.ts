import type { Problem } from "../errors.js";
import { EFFECT_SELECTORS, needsApproval, type Effect } from "./approval.js";
import { BUILTIN_TOOL_NAMES, TOOL_NAME, specSchema, type Spec } from "./schema.js";
import { parseSpecWith } from "./version.js";

/** What exists where a Spec will run. A list that is left out is not checked. */
export interface ValidationContext {
  /** `effect` is set only where the tool declared it. */
  tools?: readonly (string | { name: string; effect?: Effect })[];
  models?: readonly string[];
  /** The runtime's own, which apply to every Spec. */
  approvalSelectors?: readonly string[];
}

interface Listed {
  name: string;
  path: string;
}

const NAMES_SHOWN_MAX = 10;

/** Throws one `SpecValidationError` with the problems of structure and of context together. */
export function validateSpec(input: unknown, context: ValidationContext = {}): Spec {
  return parseSpecWith(input, (document) => {
    const tools = listed(document, "tools");
    const selectors = listed(document, "approvalSelectors");
    return [
      ...modelProblems(field(document, "model"), context.models),
      ...toolProblems(tools, selectors, context),
      ...selectorProblems(selectors, tools),
    ];
  });
}

function field(value: unknown, key: string): unknown {
  return typeof value === "object" && value !== null ? (value as Record<string, unknown>)[key] : undefined;
}

/** The well-formed entries of a list. The schema reports the others. */
function listed(document: unknown, key: string): Listed[] {
  const list = field(document, key);
  if (!Array.isArray(list)) return [];
  return list.flatMap((name: unknown, index) =>
    typeof name === "string" && (TOOL_NAME.test(name) || (key !== "tools" && isEffectSelector(name)))
      ? [{ name, path: `${key}[${index}]` }]
      : [],
  );
}

function isEffectSelector(name: string): boolean {
  return EFFECT_SELECTORS.some((selector) => selector === name);
}

function modelProblems(model: unknown, models: readonly string[] | undefined): Problem[] {
  const { data: name } = specSchema.shape.name.safeParse(field(model, "name") ?? model);
  if (!models || name === undefined || models.includes(name)) return [];
  const path = typeof model === "string" ? "model" : "model.name";
  return [{ path, message: `there is no model ${JSON.stringify(name)} (models: ${briefly(models)})` }];
}

function toolProblems(granted: Listed[], ownSelectors: Listed[], context: ValidationContext): Problem[] {
  if (!context.tools) return [];
  const effects = new Map<string, Effect | undefined>([
    ...context.tools.map((tool) =>
      typeof tool === "string" ? ([tool, undefined] as const) : ([tool.name, tool.effect] as const),
    ),
    ...BUILTIN_TOOL_NAMES.map((name) => [name, "read"] as const),
  ]);
  const known = briefly([...effects.keys()]);
  const selectors = new Set([...ownSelectors.map(({ name }) => name), ...(context.approvalSelectors ?? [])]);
  const approvalsInPlay = selectors.size > 0 || granted.some(({ name }) => effects.get(name) === "destructive");

  return granted.flatMap(({ name, path }) => {
    if (!effects.has(name)) return [{ path, message: `there is no tool "${name}" (tools: ${known})` }];
    if (!approvalsInPlay || effects.get(name) !== undefined) return [];
    const bearing = [name, ...EFFECT_SELECTORS].filter((selector) => selectors.has(selector));
    if (needsApproval({ name, effect: "write" }, bearing)) return [];
    const message =
      `approvals are in use, but "${name}" declares no effect and would run without one; ` +
      "set its effect to read, write or destructive, or add it to approvalSelectors";
    return [{ path, message }];
  });
}

function selectorProblems(selectors: Listed[], granted: Listed[]): Problem[] {
  const names = new Set(granted.map(({ name }) => name));
  const known = briefly([...names]);
  return selectors
    .filter(({ name }) => !isEffectSelector(name) && !names.has(name))
    .map(({ name, path }) => ({ path, message: `"${name}" is not one of this Spec's tools (tools: ${known})` }));
}

function briefly(names: readonly string[]): string {
  const shown = names.slice(0, NAMES_SHOWN_MAX).join(", ") || "none";
  return names.length > NAMES_SHOWN_MAX ? `${shown} and ${names.length - NAMES_SHOWN_MAX} more` : shown;
}
