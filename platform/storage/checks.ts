import { ConfigError, InvalidArgument, LimitExceeded } from "../../core/errors.js";
import { RUN_ID } from "../../core/ids.js";
import { VALUE_BYTES_MAX } from "./storage.js";

/** A page ends with the Commit that takes it past this size. */
export const PAGE_BYTES = 2 * 1024 * 1024;

const KEY = /^[\w-]+(\.[\w-]+)*$/;
/** NATS drops a connection that sends a protocol line of more than 4 KiB. */
const KEY_LENGTH_MAX = 1024;

export function isRunId(text: string): boolean {
  return RUN_ID.test(text);
}

export function checkRunId(runId: string): void {
  if (!isRunId(runId)) throw new InvalidArgument("A Run id is a lower-case UUID.");
}

export function checkPosition(position: number): void {
  if (!Number.isSafeInteger(position) || position < 0) {
    throw new InvalidArgument(`A position is a whole number from 0, not ${position}.`);
  }
}

export function checkKey(key: string): void {
  if (key.length > KEY_LENGTH_MAX || !KEY.test(key)) {
    throw new InvalidArgument(`A key is dot-separated tokens of A-Za-z0-9_-, ${KEY_LENGTH_MAX} characters at most.`);
  }
}

export function checkValue(value: Uint8Array): void {
  if (value.length > VALUE_BYTES_MAX) {
    throw new LimitExceeded(`A stored value is at most ${VALUE_BYTES_MAX} bytes, not ${value.length}.`, {
      limit: "valueBytes",
    });
  }
}

/** A checkpoint from another store would silently skip this one's Commits. */
export function checkCheckpoint(checkpoint: readonly number[], heads: readonly number[]): void {
  checkpoint.forEach(checkPosition);
  if (checkpoint.some((position, stream) => position > (heads[stream] ?? 0))) {
    throw new ConfigError(
      `The checkpoint [${checkpoint.join(", ")}] is ahead of the log [${heads.join(", ")}]: ` +
        "it was made from another store, or the store has lost data.",
    );
  }
}
