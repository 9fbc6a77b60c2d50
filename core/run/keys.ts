import { IdempotencyConflict, LimitExceeded } from "../errors.js";
import { MESSAGES_PER_RUN_MAX, PENDING_MESSAGES_MAX } from "../limits.js";
import type { RunState } from "./state.js";

/** The earlier command of this Run that had the same idempotency key. */
export function repeatOf(
  { runId, keys }: RunState,
  { key, digest }: { key: string; digest: string },
): { seq: number; conflict: IdempotencyConflict | undefined } | undefined {
  const known = key === "" ? undefined : keys.find((used) => used.key === key);
  if (!known) return undefined;
  if (known.digest === digest) return { seq: known.seq, conflict: undefined };
  const message = `That idempotency key was used on Run ${runId} with other content.`;
  return { seq: known.seq, conflict: new IdempotencyConflict(message, { runId }) };
}

/** The refusal of one more message or early event, if the state holds as many as it may. */
export function crowded({ runId, keys, messages, events }: RunState): LimitExceeded | undefined {
  const pending = messages.length + events.length >= PENDING_MESSAGES_MAX;
  if (!pending && keys.length < MESSAGES_PER_RUN_MAX) return undefined;
  const what = pending ? `holds ${PENDING_MESSAGES_MAX} undelivered` : `has taken ${MESSAGES_PER_RUN_MAX}`;
  return new LimitExceeded(`Run ${runId} ${what} messages and events, which is the limit.`, {
    limit: "messagesPerRun",
  });
}
