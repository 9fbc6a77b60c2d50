import { callId, waitId } from "../core/ids.js";
import type { Body } from "../core/run/state.js";
import { plain, type Plain } from "../core/views/plain.js";
import { isoTime } from "../core/views/time.js";
import type { Record, Scope } from "../gen/runnel/v1/record.js";

type Snake<Name extends string> = Name extends `${infer First}${infer Rest}`
  ? `${First extends Lowercase<First> ? First : `_${Lowercase<First>}`}${Snake<Rest>}`
  : Name;

type Ids<B extends Body> = (B["value"] extends { call: number } ? { callId: string } : unknown) &
  (B["$case"] extends "waitOpened" | "waitClosed" ? { waitId: string } : unknown);

type Typed<B> = B extends Body ? { type: Snake<B["$case"]> } & Plain<B["value"]> & Ids<B> : never;

/** One fact of a Run's log, told apart by `type`. `proto/runnel/v1/record.proto` explains each field. */
export type RunRecord = { seq: number; time: string; scope: Scope } & Typed<Body>;

export function runRecordOf(runId: string, { seq, timeMs, scope, body }: Record): RunRecord {
  return {
    seq,
    time: isoTime(timeMs),
    scope: scope && plain(scope),
    // A newer gateway may send a type that this SDK does not know.
    type: body?.$case.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`) ?? "unknown",
    ...(body && plain(body.value)),
    ...(body &&
      "call" in body.value &&
      typeof body.value.call === "number" &&
      body.value.call > 0 && { callId: callId(runId, body.value.call) }),
    ...(body?.$case === "waitOpened" && { waitId: waitId(runId, seq) }),
    ...(body?.$case === "waitClosed" && { waitId: waitId(runId, body.value.wait) }),
  } as RunRecord;
}
