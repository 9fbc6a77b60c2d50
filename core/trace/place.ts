import { sha256 } from "../ids.js";

/** Where a span stands in its trace. It follows from the logs alone, so every reader works out the same. */
export interface Place {
  id: string;
  parentId: string | undefined;
  /** The Run at the top of the tree. */
  rootId: string;
  /** Sorts a trace depth first, in the order that things began. */
  dottedOrder: string;
  /** Microseconds since the epoch. */
  startUs: number;
}

/** A version 8 UUID for the span that a Record opens. A Run's own span has the Run's id. */
export function spanId(runId: string, seq: number): string {
  return sha256(`${runId}/span/${seq}`).replace(/^(.{8})(.{4})(.{3})(.{3})(.{12}).*/, "$1-$2-8$3-8$4-$5");
}

export const millisOf = (timeUs: number): number => Math.floor(timeUs / 1000);

/** ISO 8601 with six fraction digits. */
export const microTime = (timeUs: number): string =>
  `${new Date(millisOf(timeUs)).toISOString().slice(0, -1)}${String(timeUs % 1000).padStart(3, "0")}Z`;

export function placeUnder(parent: Place | undefined, id: string, startUs: number): Place {
  const segment = microTime(startUs).replace(/[-:.]/g, "") + id;
  return {
    id,
    parentId: parent?.id,
    rootId: parent?.rootId ?? id,
    dottedOrder: parent ? `${parent.dottedOrder}.${segment}` : segment,
    startUs,
  };
}
