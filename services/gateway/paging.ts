import type { WholeCommit } from "../../core/commit.js";
import { sizeBoundOf } from "../../core/encode.js";
import { MIB } from "../../core/limits.js";
import type { Record } from "../../gen/runnel/v1/record.js";

/** gRPC clients refuse a message over 4 MiB unless they are told otherwise. */
const REPLY_BYTES_MAX = 4 * MIB - 4096;
/** What a reader who has stopped reading keeps in memory. */
export const PAGE_BYTES = MIB;

export const fitsInReply = (message: object): boolean => sizeBoundOf(message) <= REPLY_BYTES_MAX;

/** At least one page, even if it is empty. */
export function* pagesOf<Item>(items: Iterable<Item>): Generator<Item[]> {
  let page: Item[] = [];
  let bytes = 0;
  for (const item of items) {
    const size = sizeBoundOf(item);
    if (page.length > 0 && bytes + size > PAGE_BYTES) {
      yield page;
      [page, bytes] = [[], 0];
    }
    page.push(item);
    bytes += size;
  }
  yield page;
}

/** As replies show them: each with its Scope. */
export function* recordsAfter(after: number, commits: readonly WholeCommit[]): Generator<Record> {
  for (const { scope, records } of commits)
    for (const record of records) if (record.seq > after) yield { ...record, scope };
}
