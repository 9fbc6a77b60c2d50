import type { WholeCommit } from "../../core/commit.js";
import { readPages, type Target } from "../../platform/read-log.js";
import type { LogService } from "../../platform/rpc/services.js";
import type { Inbox } from "./feeds.js";

export interface News {
  /** In order and with no gap. The first of all may begin with Records that the reader has. */
  commits: WholeCommit[];
  /** The inbox's `liveCall` may have grown. */
  heardDeltas: boolean;
  /** Nothing more is known to follow. */
  atHead: boolean;
}

/**
 * A Run's Commits after a seq, until it settles. Live ones come at most once, so any gap is filled from the log.
 * The inbox must be stale at first, unless it was joined before the Run was admitted: that read checks the reach.
 */
export async function* follow(
  log: LogService,
  inbox: Inbox,
  target: Target,
  after: number,
  signal?: AbortSignal,
): AsyncGenerator<News> {
  const stop = (): void => (inbox.leave(), inbox.wakeup.ring());
  signal?.addEventListener("abort", stop);
  try {
    for (;;) {
      signal?.throwIfAborted();
      if (inbox.error) throw inbox.error;
      if (inbox.stale) {
        inbox.stale = false;
        for await (const { commits, more, settled } of readPages(log, target, after)) {
          after = commits.at(-1)?.standing.headSeq ?? after;
          yield { commits, heardDeltas: false, atHead: !more };
          if (settled) return;
        }
      }
      const { commits: live, heardDeltas } = inbox.take();
      const commits: WholeCommit[] = [];
      let settled = false;
      for (const heard of live) {
        const commit = heard.decode();
        if (!commit || (commit.records[0]?.seq ?? 0) > after + 1) inbox.stale = true;
        else {
          if (commit.standing.headSeq > after) commits.push(commit);
          after = Math.max(after, commit.standing.headSeq);
          settled = commit.standing.lifecycle === "settled";
        }
      }
      if (commits.length > 0 || heardDeltas) yield { commits, heardDeltas, atHead: !inbox.stale };
      if (settled) return;
      if (!inbox.stale) await inbox.wakeup.wait();
    }
  } finally {
    signal?.removeEventListener("abort", stop);
  }
}
