import { CommitHead, CommitSummary } from "../gen/runnel/internal/v1/log.js";
import { Commit, Record, type Scope, type Standing } from "../gen/runnel/v1/record.js";
import { encodeMessage } from "./encode.js";
import { CorruptLog, NewerFormat, RunErased } from "./errors.js";
import { sha256 } from "./ids.js";
import { admitted, evolve } from "./run/evolve.js";
import { standingOf } from "./run/standing.js";
import type { Body, RunState } from "./run/state.js";

/** Raised by any change that an older release would misread. Every earlier format stays readable as it is. */
export const FORMAT = 2;

/** Above this a Commit's large Records go to blobs, which keeps it well inside NATS's and gRPC's message limits. */
const INLINE_BYTES_MAX = 256 * 1024;
/** A Record smaller than this gains too little from a blob of its own. */
const SPILL_BYTES_MIN = 512;

export type WholeCommit = Commit & { scope: Scope; standing: Standing };

export interface EncodedCommit {
  data: Uint8Array;
  /** To be stored before the Commit. */
  blobs: { hash: string; data: Uint8Array }[];
}

/** `state` is the one after these Records. */
export function encodeCommit(state: RunState, id: Uint8Array, attempt: number, records: Record[]): EncodedCommit {
  const { runId, scope } = state;
  const commit = { format: FORMAT, id, runId, scope, attempt, standing: standingOf(state), records };
  const data = encodeMessage(Commit, commit);
  if (data.length <= INLINE_BYTES_MAX) return { data, blobs: [] };

  const blobs: EncodedCommit["blobs"] = [];
  const inline = [...records];
  let bytes = data.length;
  const largestFirst = records
    .map((record, index) => ({ record, index, whole: encodeMessage(Record, record) }))
    .sort((a, b) => b.whole.length - a.whole.length);
  for (const { record, index, whole } of largestFirst) {
    if (bytes <= INLINE_BYTES_MAX || whole.length < SPILL_BYTES_MIN) break;
    const hash = sha256(whole);
    const stripped = {
      ...record,
      blob: { hash, bytes: whole.length },
      body: record.body && withoutContent(record.body),
    };
    bytes -= whole.length - encodeMessage(Record, stripped).length;
    inline[index] = stripped;
    blobs.push({ hash, data: whole });
  }
  return { data: encodeMessage(Commit, { ...commit, records: inline }), blobs };
}

const EMPTY = { text: "", json: "" };

/** All that the fold and a billing subscriber read stays. */
function withoutContent(body: Body): Body {
  switch (body.$case) {
    case "runAdmitted":
      return { ...body, value: { ...body.value, input: body.value.input && EMPTY } };
    case "modelCallStarted":
      return { ...body, value: { ...body.value, prompt: undefined, memory: "" } };
    case "modelCallFinished": {
      const toolCalls = body.value.toolCalls.map((call) => ({ ...call, argumentsJson: "", providerId: "" }));
      return { ...body, value: { ...body.value, text: "", reasoning: "", providerState: "", toolCalls } };
    }
    case "toolCallFinished":
      return { ...body, value: { ...body.value, result: EMPTY } };
    case "waitOpened":
      return {
        ...body,
        value: { ...body.value, question: "", child: body.value.child && { ...body.value.child, input: EMPTY } },
      };
    case "callRequested":
      return { ...body, value: { ...body.value, call: body.value.call && { ...body.value.call, argumentsJson: "" } } };
    case "stepFinished":
      return { ...body, value: { ...body.value, output: body.value.output && EMPTY } };
    case "outputProduced":
      return { ...body, value: { output: EMPTY } };
    case "messageQueued":
      return { ...body, value: { ...body.value, message: EMPTY } };
    case "eventReceived":
      return { ...body, value: { ...body.value, payload: EMPTY } };
    default:
      return body;
  }
}

function decodeWith<Head extends Pick<CommitHead, "format" | "standing">>(
  type: { decode(data: Uint8Array): Head },
  runId: string,
  data: Uint8Array,
): Head & { standing: Standing } {
  let head: Head;
  try {
    head = type.decode(data);
  } catch (cause) {
    throw new CorruptLog(`The log of Run ${runId} holds a message that is not a Commit.`, {}, { cause });
  }
  if (head.format > FORMAT) {
    throw new NewerFormat(
      `Run ${runId} has a Commit of format ${head.format}, and this release reads up to ${FORMAT}.`,
    );
  }
  if (head.format === 0 || !head.standing)
    throw new CorruptLog(`The log of Run ${runId} holds a Commit with no format or standing.`);
  return head as Head & { standing: Standing };
}

export const decodeHead = (runId: string, data: Uint8Array): CommitHead & { standing: Standing } =>
  decodeWith(CommitHead, runId, data);

export const decodeSummary = (runId: string, data: Uint8Array): CommitSummary & { standing: Standing } =>
  decodeWith(CommitSummary, runId, data);

export const runErased = (runId: string): RunErased => new RunErased(`Run ${runId} has been erased.`);

/** Throws `RunErased` for a tombstone, so that no reader takes it for more of the log. */
export function decodeCommit(runId: string, data: Uint8Array): WholeCommit {
  const commit = decodeWith(Commit, runId, data);
  if (commit.runId !== runId || !commit.scope || commit.records.length === 0) {
    throw new CorruptLog(`The log of Run ${runId} holds a Commit that is empty or not its own.`);
  }
  if (commit.standing.erased) throw runErased(runId);
  return commit as WholeCommit;
}

/** The fence: an executor appends only as the Attempt that holds the Run, or to begin the next one. */
export function mayAppend(state: RunState, attempt: number, records: readonly Record[]): boolean {
  const first = records[0]?.body;
  if (first?.$case === "attemptStarted") return first.value.attempt === attempt;
  return state.held && state.attempt === attempt;
}

export function foldCommit(state: RunState | undefined, commit: WholeCommit): RunState {
  const { runId, scope, attempt, records, standing } = commit;
  if (attempt !== 0 && !(state && mayAppend(state, attempt, records))) {
    throw new CorruptLog(`The log of Run ${runId} holds a Commit of Attempt ${attempt}, which did not hold the Run.`);
  }
  if (state && state.scope.tenant !== scope.tenant) throw new CorruptLog(`The log of Run ${runId} changes its tenant.`);
  for (const record of records) state = state ? evolve(state, record) : admitted(runId, scope, record);
  if (state?.headSeq !== standing.headSeq) throw new CorruptLog(`A Commit of Run ${runId} misstates its last Record.`);
  return state;
}
