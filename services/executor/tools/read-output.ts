import { z } from "zod";
import { AccessDenied, RunNotFound } from "../../../core/errors.js";
import { pageOf, parseHandle, READ_TOOL_OUTPUT, shownOf } from "../../../core/preview.js";
import { conductOf } from "../../../core/spec/conduct.js";
import type { Content } from "../../../gen/runnel/v1/record.js";
import { readPages, wholeRecord } from "../../../platform/read-log.js";
import type { LogService } from "../../../platform/rpc/services.js";
import type { RunCopy } from "../run-copy.js";
import { searchText } from "./search-text.js";
import { offered, type Tool } from "./tool.js";

const AROUND = 100;
const MATCH_BYTES = 400;
const MATCHES_MAX = 40;
const NOTE_BYTES = 200;

const input = z.object({
  handle: z.string().max(100),
  offset: z.int().min(0).default(0).describe("The character to begin at."),
  pattern: z
    .string()
    .min(1)
    .max(256)
    .optional()
    .describe("A regular expression to search for, in place of reading. Begin it with (?i) to ignore case."),
});

const READER = {
  ...offered(
    READ_TOOL_OUTPUT,
    "Read a page of a tool's result that was too long to show, or search it.",
    input,
    "read",
  ),
  ...conductOf({ effect: "read" }),
};

/** The log service holds the read to the Run's own Thread, whatever handle the model writes. */
async function resultOf(log: LogService, run: RunCopy, runId: string, call: number): Promise<Content | undefined> {
  if (runId === run.runId) {
    const entry = run.transcript.entries.findLast((it) => it.role === "tool" && it.call.call === call);
    return entry?.role === "tool" ? entry.result.result : undefined;
  }
  const target = { runId, reach: { tenant: run.state.scope.tenant, threadId: run.state.admission.threadId } };
  try {
    for await (const { commits } of readPages(log, target, 0)) {
      const found = commits
        .flatMap(({ records }) => records)
        .find(({ body }) => body?.$case === "toolCallFinished" && body.value.call === call);
      const body = found && (await wholeRecord(log, target, found)).body;
      if (body?.$case === "toolCallFinished") return body.value.result;
    }
  } catch (error) {
    if (!(error instanceof RunNotFound || error instanceof AccessDenied)) throw error;
  }
  return undefined;
}

function page(text: string, offset: number, bytes: number): string {
  const shown = pageOf(text, offset, bytes);
  const end = offset + shown.length;
  const rest = end < text.length ? `Go on at offset ${end}.` : "That is the end.";
  return `[Characters ${offset} to ${end} of ${text.length}. ${rest}]\n${shown}`;
}

async function search(text: string, pattern: string, offset: number, bytes: number, signal: AbortSignal) {
  const limit = Math.min(MATCHES_MAX, Math.floor(bytes / (MATCH_BYTES + 20)));
  const { matches, nextOffset } = await searchText(text, pattern, { offset, limit, signal });
  const rest = nextOffset === undefined ? "There are no more." : `Search on at offset ${nextOffset}.`;
  const lines = matches.map(({ start, end }) => {
    const around = text.slice(Math.max(0, start - AROUND), end + AROUND);
    return `At ${start}: ${pageOf(around, 0, MATCH_BYTES)}`;
  });
  return [`[${matches.length} found. ${rest}]`, ...lines].join("\n");
}

export function outputReaderOf(log: LogService, run: RunCopy): Tool {
  let last: { handle: string; text: string } | undefined;
  return {
    ...READER,
    async run(value, { signal }) {
      const { handle, offset, pattern } = value as z.output<typeof input>;
      let text = last?.handle === handle ? last.text : undefined;
      if (text === undefined) {
        const place = parseHandle(handle);
        const result = place && (await resultOf(log, run, place.runId, place.call));
        if (!result) throw new Error("No result has that handle. Use one that a preview gave you.");
        last = { handle, text: (text = shownOf(result).content) };
      }
      if (offset > text.length) throw new Error(`The result has only ${text.length} characters.`);
      const bytes = run.state.admission.limits.maxShownBytes - NOTE_BYTES;
      return pattern === undefined ? page(text, offset, bytes) : search(text, pattern, offset, bytes, signal);
    },
  };
}
