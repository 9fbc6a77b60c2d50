import type { Content } from "../gen/runnel/v1/record.js";
import { textOf } from "./content.js";
import { RUN_ID } from "./ids.js";
import { spelledOut } from "./media.js";
import type { ContentPart } from "./model.js";
import { partsIn, textOfParts } from "./parts.js";

export const READ_TOOL_OUTPUT = "read_tool_output";

/** Enough to show a result's shape, and little enough that a Turn of many large ones still fits. */
const PREVIEW_BYTES = 4096;
const encoder = new TextEncoder();

export interface Shown {
  /** The text that is counted, previewed and summarised, and that a handle stands for. */
  content: string;
  parts?: ContentPart[];
}

export function shownOf(content: Content | undefined): Shown {
  const parts = partsIn(content)?.map(spelledOut);
  return parts ? { content: textOfParts(parts), parts } : { content: textOf(content) };
}

/** As much from `offset` on as fits in some bytes, in whole characters. */
export function pageOf(text: string, offset: number, bytes: number): string {
  const rest = text.slice(offset, offset + bytes + 1);
  return rest.slice(0, encoder.encodeInto(rest, new Uint8Array(bytes)).read).toWellFormed();
}

/** What the model is shown of a result that is too long. Its handle is the call's id. */
export function previewOf(text: string, handle: string, shownBytes: number): string {
  const bytes = Math.min(PREVIEW_BYTES, shownBytes / 2) | 0;
  const head = pageOf(text, 0, (bytes * 3) >> 2);
  // A failure or a total mostly comes last.
  const tail = text.slice(-(bytes >> 3)).toWellFormed();
  const note = `[This result has ${text.length} characters, and only its start and end are shown. To read or search the rest, call ${READ_TOOL_OUTPUT} with the handle ${handle}]`;
  return `${note}\n${head}\n[…]\n${tail}`;
}

export function parseHandle(handle: string): { runId: string; call: number } | undefined {
  const [, runId = "", call] = /^(.{36}):([1-9]\d{0,8})$/.exec(handle.trim()) ?? [];
  return RUN_ID.test(runId) ? { runId, call: Number(call) } : undefined;
}

export const mentionsHandle = (text: string): boolean => /-[0-9a-f]{12}:[1-9]/.test(text);
