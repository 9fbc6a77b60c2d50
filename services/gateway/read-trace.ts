import assert from "node:assert";
import { sizeBoundOf } from "../../core/encode.js";
import { CorruptLog, LimitExceeded } from "../../core/errors.js";
import { stringifyJson } from "../../core/json.js";
import { MIB } from "../../core/limits.js";
import { treeOf } from "../../core/trace/agent-run.js";
import type { Place } from "../../core/trace/place.js";
import { SpanFold } from "../../core/trace/span-fold.js";
import type { Span } from "../../core/trace/span.js";
import { readCommits, readState, scopeOf, wholeRecord, type Target } from "../../platform/read-log.js";
import type { LogService } from "../../platform/rpc/services.js";
import { readEach } from "./tree.js";

/** A trace is one string, and Node's end at 512 MiB. Escapes and the repeats within an AgentRun need the rest. */
const TRACE_BYTES_MAX = 192 * MIB;

/** Where a Run goes in the trace of its root. That takes the logs above it, but none of their blobs. */
async function placeOf(log: LogService, target: Target): Promise<Place | undefined> {
  const { lineage } = (await readState(log, target)).admission;
  let place: Place | undefined;
  for (const [depth, runId] of lineage.entries()) {
    const commits = await readCommits(log, { ...target, runId });
    const fold: SpanFold = new SpanFold(runId, scopeOf(commits), place);
    for (const { records } of commits) for (const record of records) fold.add(record);
    place = fold.children.get(lineage[depth + 1] ?? target.runId);
    if (!place) throw new CorruptLog(`Run ${target.runId} names Run ${runId} above it, which started no such child.`);
  }
  return place;
}

/** The AgentRun of a Run and all below it, as JSON. */
export async function readTrace(log: LogService, target: Target): Promise<string> {
  const spans: Span[] = [];
  let bytes = 0;

  async function read(runId: string, place: Place | undefined): Promise<Map<string, Place>> {
    const own = { ...target, runId };
    const commits = await readCommits(log, own);
    const fold = new SpanFold(runId, scopeOf(commits), place);
    for (const record of commits.flatMap(({ records }) => records)) {
      for (const { span, began } of fold.add(await wholeRecord(log, own, record))) {
        if (began) spans.push(span);
        else bytes += sizeBoundOf(span);
      }
      checkSize(bytes);
    }
    return fold.children;
  }

  const families = [await read(target.runId, await placeOf(log, target))];
  for (const children of families)
    for (const below of await readEach([...children.keys()], (runId) => read(runId, children.get(runId))))
      families.push(below);
  checkSize(bytes + sizeBoundOf(spans.filter(({ endUs }) => endUs === undefined)));
  const tree = treeOf(spans);
  assert(tree, "a Run has a span of its own");
  return stringifyJson(tree);
}

function checkSize(bytes: number): void {
  if (bytes <= TRACE_BYTES_MAX) return;
  const message = `The trace is over the limit of ${TRACE_BYTES_MAX / MIB} MiB. Trace its children one by one, or read its Records.`;
  throw new LimitExceeded(message, { limit: "traceBytes" });
}
