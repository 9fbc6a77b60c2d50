export type Effect = "read" | "write" | "destructive";

export const EFFECT_SELECTORS = ["@destructive", "@write", "@all"] as const;

/** A destructive call always needs approval: selectors only add to that. */
export function needsApproval(tool: { name: string; effect: Effect }, selectors: readonly string[]): boolean {
  if (tool.effect === "destructive") return true;
  return selectors.some(
    (selector) => selector === tool.name || selector === "@all" || (selector === "@write" && tool.effect === "write"),
  );
}
