import { createHash } from "node:crypto";
import type { RunAddress } from "../storage.js";

// Everything here names stored data, so no release may change it.

export const SLOTS = 64;
export const KEYS_STREAM = "RUNNEL_KEYS";
export const KEYS_PREFIX = "runnel.keys.";
export const SLOT_MAP_SUBJECT = "runnel.slots";

const PLAIN_TENANT = /^[\w-]{1,64}$/;

export function recordsStream(index: number): string {
  return `RUNNEL_RECORDS_${index}`;
}

/** From the id's last byte, which is random in every kind of UUID that Runnel makes. */
export function slotOf(runId: string): number {
  return parseInt(runId.slice(-2), 16) % SLOTS;
}

/** No plain name has a `~`. */
function tenantToken(tenant: string): string {
  return PLAIN_TENANT.test(tenant) ? tenant : `~${createHash("sha256").update(tenant).digest("hex")}`;
}

export function runSubject({ tenant, runId }: RunAddress): string {
  return `runnel.records.${slotOf(runId)}.${tenantToken(tenant)}.${runId}`;
}

/** Matches a Run's subject, whichever tenant owns it. */
export function runFilter(root: "records" | "live", runId: string): string {
  return `runnel.${root}.${slotOf(runId)}.*.${runId}`;
}

export function tenantFilter(tenant: string): string {
  return `runnel.records.*.${tenantToken(tenant)}.*`;
}

export function runIdOf(subject: string): string {
  return subject.slice(subject.lastIndexOf(".") + 1);
}

export function deltasSubject(runId: string): string {
  return `runnel.deltas.${runId}`;
}
