import assert from "node:assert";
import { decodeCommit, type WholeCommit } from "../core/commit.js";
import { RunNotFound } from "../core/errors.js";
import type { RunState } from "../core/run/state.js";
import type { Reach } from "../gen/runnel/internal/v1/log.js";
import { Record, type Scope } from "../gen/runnel/v1/record.js";
import type { LogService } from "./rpc/services.js";

/** A Run, and the reach of whoever asks for it. */
export interface Target {
  runId: string;
  reach: Reach | undefined;
}

export async function readState(log: LogService, target: Target): Promise<RunState> {
  return JSON.parse((await log.state(target)).stateJson) as RunState;
}

/** Pages of Commits up to the head, from the one that holds the Record after `after`. */
export async function* readPages(log: LogService, { runId, reach }: Target, after: number) {
  for (let more = true; more;) {
    const page = await log.read({ runId, reach, after });
    const commits = page.commits.map((data) => decodeCommit(runId, data));
    after = commits.at(-1)?.standing.headSeq ?? after;
    more = page.more;
    yield { commits, more, settled: page.settled && !more };
  }
}

export async function readCommits(log: LogService, target: Target, after = 0): Promise<WholeCommit[]> {
  const commits: WholeCommit[] = [];
  for await (const page of readPages(log, target, after)) for (const commit of page.commits) commits.push(commit);
  return commits;
}

/** The Record with its content, wherever that is kept. */
export async function wholeRecord(log: LogService, target: Target, record: Record): Promise<Record> {
  return record.blob ? Record.decode((await log.readBlob({ ...target, hash: record.blob.hash })).data) : record;
}

export async function wholeRecords(
  log: LogService,
  target: Target,
  commits: readonly WholeCommit[],
): Promise<Record[]> {
  const records: Record[] = [];
  for (const commit of commits) {
    for (const record of commit.records) records.push(record.blob ? await wholeRecord(log, target, record) : record);
  }
  return records;
}

/** The whole Records at some seqs, which are in order. What lies between them is skipped where it can be. */
export async function readRecordsAt(log: LogService, target: Target, seqs: readonly number[]): Promise<Record[]> {
  const records: Record[] = [];
  const wanted = new Set(seqs);
  while (records.length < seqs.length) {
    const next = seqs[records.length] ?? 0;
    const { commits } = await log.read({ ...target, after: next - 1 });
    const found = commits
      .flatMap((data) => decodeCommit(target.runId, data).records)
      .filter(({ seq }) => seq >= next && wanted.has(seq));
    assert(found.length > 0, `Run ${target.runId} has no Record ${next}`);
    for (const record of found) records.push(await wholeRecord(log, target, record));
  }
  return records;
}

export function scopeOf(commits: readonly WholeCommit[]): Scope {
  assert(commits[0], "a log that exists has a Commit");
  return commits[0].scope;
}

export function ancestorsIn(commits: readonly WholeCommit[]): readonly string[] {
  const body = commits[0]?.records[0]?.body;
  return body?.$case === "runAdmitted" ? body.value.ancestors : [];
}

/** For a Run that was erased, whether or not its tombstone has expired. */
export function unlessGone(error: unknown): undefined {
  if (!(error instanceof RunNotFound)) throw error;
}

/** The earlier Runs of a Thread, nearest first, less those erased. It reads further ahead the longer the caller goes on. */
export async function* readAncestors(log: LogService, reach: Reach, nearest: readonly string[]) {
  for (let ahead = 1; nearest.length > 0; ahead *= 2) {
    const reads = nearest.slice(0, ahead).map((runId) => ({ runId, reach, read: readCommits(log, { runId, reach }) }));
    // A log that the caller never gets to must not fail it.
    for (const { read } of reads) read.catch(() => undefined);
    for (const { read, ...target } of reads) {
      const commits = await read.catch(unlessGone);
      nearest = commits ? ancestorsIn(commits) : nearest.slice(1);
      if (commits) yield { target, commits };
    }
  }
}
