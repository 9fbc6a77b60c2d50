import type { ModelRequest } from "../../../core/model.js";
import type { Fields } from "./wire.js";

/** Models before 4.6 take a budget of tokens for thinking. Later ones take an effort, and may refuse a budget. */
const TAKES_BUDGET = /claude-(?:3|(?:opus|sonnet|haiku)-4(?:[-.][0-5](?!\d)|-\d{8}|@|$))/;
const BUDGET_MIN = 1024;
const BUDGETS = new Map([
  ["minimal", BUDGET_MIN],
  ["low", 2048],
  ["medium", 8192],
]);
const BUDGET_HIGH = 24_000;

/** The protocol demands a cap, and refuses one above the model's own. */
function maxTokensOf(model: string): number {
  if (/claude-3-(?:haiku|sonnet|opus)/.test(model)) return 4096;
  return !model.includes("claude") || /claude-3[-.]5/.test(model) ? 8192 : 32_000;
}

/** `beganWithout` says that the model is amid tool calls which it, or another, began with no thinking. */
export function thinkingOf({ model, settings }: ModelRequest, beganWithout: boolean): Fields {
  const { reasoningEffort: effort, maxOutputTokens: max_tokens = maxTokensOf(model) } = settings;
  if (effort === undefined) return { max_tokens };
  if (effort === "none") return { max_tokens, thinking: { type: "disabled" } };
  if (!TAKES_BUDGET.test(model)) {
    const output_config = { effort: effort === "minimal" ? "low" : effort };
    return { max_tokens, thinking: { type: "adaptive", display: "summarized" }, output_config };
  }
  if (beganWithout || max_tokens <= BUDGET_MIN) return { max_tokens };
  // The budget is a part of the cap, and must leave room for an answer.
  const room = Math.max(BUDGET_MIN, Math.floor(max_tokens * 0.75));
  return {
    max_tokens,
    thinking: { type: "enabled", budget_tokens: Math.min(BUDGETS.get(effort) ?? BUDGET_HIGH, room) },
  };
}
