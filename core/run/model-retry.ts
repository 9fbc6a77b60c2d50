import type { Failure, Remedy } from "../../gen/runnel/v1/record.js";
import type { RunState } from "./state.js";

/** Doubling stops here, so that a Run notices soon when its provider is back. */
const BACKOFF_MS_MAX = 60_000;
/** Providers have asked for a day. Past that, failing is kinder than waiting. */
const RETRY_AFTER_MS_MAX = 24 * 60 * 60 * 1000;
/** Each halves what is sent, so this many reach any window from any history. */
const OVERFLOWS_MAX = 16;

const PASSING = ["ModelRateLimited", "ModelUnavailable", "ModelStreamBroken", "ModelIdle"];

export const isRateLimit = ({ code }: Failure): boolean => code === "ModelRateLimited";
export const mayPass = ({ code }: Failure): boolean => PASSING.includes(code);

/** What an executor knows of a failed model call. */
export interface Setback {
  retryable: boolean;
  afterMs: number;
  /** From 0 to 1. */
  jitter: number;
  /** Whether a summary would make the request smaller. */
  compactable: boolean;
}

interface NextTry {
  retryTimeMs: number;
  remedy: Remedy | undefined;
}

const NONE: NextTry = { retryTimeMs: 0, remedy: undefined };

/** A Turn tries each of the Spec's models at once, and backs off only when all have failed. */
export function nextTryOf(state: RunState, nowMs: number, failure?: Failure, setback?: Setback): NextTry {
  if (!failure || !setback || state.stop) return NONE;
  if (failure.code === "ContextOverflow" && setback.compactable && state.overflows < OVERFLOWS_MAX)
    return { retryTimeMs: nowMs, remedy: "compaction" };
  const { limits, needs } = state.admission;
  if (state.modelIndex + 1 < needs.models.length) return { retryTimeMs: nowMs, remedy: "fallback" };

  const spent = isRateLimit(failure)
    ? state.rateLimitRetries >= limits.maxRateLimitRetries
    : state.retries >= limits.maxModelRetries;
  // Another model's Retry-After says nothing of one that may be back sooner.
  const afterMs = state.mayPass ? Math.min(setback.afterMs, BACKOFF_MS_MAX) : setback.afterMs;
  if (!(setback.retryable || state.mayPass) || spent || afterMs > RETRY_AFTER_MS_MAX) return NONE;
  const backoffMs = Math.min(
    limits.retryBackoffSeconds * 1000 * 2 ** Math.min(state.retries + state.rateLimitRetries, 64),
    BACKOFF_MS_MAX,
  );
  // Jitter comes on top of Retry-After too, or every Run that was refused together would come back together.
  const waitMs = Math.ceil(Math.max(afterMs, backoffMs / 2) + (setback.jitter * backoffMs) / 2);
  return { retryTimeMs: nowMs + waitMs, remedy: undefined };
}
