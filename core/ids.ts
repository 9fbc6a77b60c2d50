import { createHmac, hash } from "node:crypto";

export const RUN_ID = /^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$/;
export const VERSION_HASH = /^[0-9a-f]{64}$/;

export const callId = (runId: string, call: number): string => `${runId}:${call}`;
export const waitId = (runId: string, seq: number): string => `${runId}:w${seq}`;
export const entryId = (runId: string, seq: number): string => `${runId}:m${seq}`;

export function parseWaitId(id: string): { runId: string; seq: number } | undefined {
  const [, runId = "", seq] = /^(.{36}):w([1-9]\d{0,9})$/.exec(id) ?? [];
  return RUN_ID.test(runId) ? { runId, seq: Number(seq) } : undefined;
}

export const sha256 = (data: string | Uint8Array): string => hash("sha256", data);

/** 96 bits that stand for some values, where only equality matters. */
export function digestOf(...parts: string[]): string {
  return hash("sha256", parts.map((part) => `${part.length}:${part}`).join(""), "base64url").slice(0, 16);
}

/** A version 8 UUID, the kind set aside for ids that are derived. */
function uuidFrom(hex: string): string {
  const variant = "89ab".charAt(parseInt(hex.charAt(16), 16) & 3);
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-8${hex.slice(13, 16)}-${variant}${hex.slice(17, 20)}-${hex.slice(20, 32)}`;
}

/** The secret keeps a tenant from working out the ids of another's Runs. */
export function keyedRunId(secret: Uint8Array, tenant: string, key: string): string {
  return uuidFrom(createHmac("sha256", secret).update(`${tenant.length}:${tenant}${key}`).digest("hex"));
}

/** The Run that gets the messages which this one cannot take. */
export const successorId = (runId: string): string => uuidFrom(sha256(`${runId}/next`));

/** It ends as its parent's does, which puts a whole tree in one slot and so in one order. */
export const childRunId = (runId: string, call: number): string =>
  uuidFrom(sha256(`${runId}/child/${call}`)).slice(0, -2) + runId.slice(-2);
