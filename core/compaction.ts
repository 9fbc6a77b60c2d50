import type { Conversation } from "./conversation.js";
import type { ModelMessage } from "./model.js";
import { tokensOf } from "./tokens.js";

/** Shares of the window. The rest of it is for the reply, and for what the guess misses. */
export const FULL = 0.75;
export const SUMMARISED = 0.5;
const KEPT = 0.2;
/** A compaction that gains less would be followed by another at the next Turn. */
const WORTHWHILE = 0.1;
/** Whatever the window, so that later Runs read few logs. */
const KEPT_MESSAGES_MAX = 20;

/** How full a model's window is. */
export interface Load {
  /** `Infinity` if it is not known. */
  windowTokens: number;
  /** The whole request. */
  tokens: number;
  /** Tokens for each one guessed, from 1 up. */
  scale: number;
}

export function loadOf(
  { guessedTokens, uncountedTokens }: Conversation,
  promptTokens: number,
  windowTokens: number,
): Load {
  const tokens = guessedTokens + Math.max(promptTokens, uncountedTokens);
  return { windowTokens, tokens, scale: Math.min(4, tokens / Math.max(1, guessedTokens + promptTokens) || 1) };
}

/** The sizes of the stretches that can only go together: a reply and the results of its calls. */
function stretchesOf(messages: readonly ModelMessage[], scale: number): { count: number; tokens: number }[] {
  const stretches: { count: number; tokens: number }[] = [];
  for (const message of messages) {
    const last = message.role === "tool" ? stretches.pop() : undefined;
    stretches.push({ count: (last?.count ?? 0) + 1, tokens: (last?.tokens ?? 0) + tokensOf(message) * scale });
  }
  return stretches;
}

/** The newest message of a user's is what the model is to answer, so no summary stands for it. */
export const isCompactable = (said: readonly ModelMessage[]): boolean =>
  said.length > (said.at(-1)?.role === "user" ? 1 : 0);

/**
 * How many of the latest messages a compaction keeps, or `undefined` if there should be none now. It always takes at
 * least one message away, so compactions come to an end. `reason` is one besides the load.
 */
export function keptBy(
  said: readonly ModelMessage[],
  { windowTokens, tokens, scale }: Load,
  reason: "overflow" | "records" | undefined,
): number | undefined {
  if ((!reason && tokens <= windowTokens * FULL) || !isCompactable(said)) return undefined;
  const older = stretchesOf(said, scale);
  // Results that the model has not seen yet go only when nothing else can.
  if (older.length === 1) return reason === "overflow" || tokens > windowTokens ? 0 : undefined;

  const newest = { count: 0, tokens: 0 };
  for (let next; older.length > 1 && (next = older.at(-1)); older.pop()) {
    const fits = newest.tokens + next.tokens <= windowTokens * KEPT && newest.count + next.count <= KEPT_MESSAGES_MAX;
    if (newest.count > 0 && !fits) break;
    newest.count += next.count;
    newest.tokens += next.tokens;
  }
  // The summary's own request must fit too. What is left over goes in a further compaction.
  const gone = { count: 0, tokens: 0 };
  for (const stretch of older) {
    if (gone.count > 0 && gone.tokens + stretch.tokens > windowTokens * SUMMARISED) break;
    gone.count += stretch.count;
    gone.tokens += stretch.tokens;
  }
  const gain = older.reduce((sum, stretch) => sum + stretch.tokens, 0);
  return reason || tokens > windowTokens || gain >= windowTokens * WORTHWHILE ? said.length - gone.count : undefined;
}
