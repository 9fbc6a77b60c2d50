import type { StoredCommit } from "../storage.js";
import type { Feed, Follower } from "./feed.js";

/** A tail asks for no more once this much waits for its handler. What was already asked for still arrives. */
const BACKLOG_BYTES_MAX = 8 * 1024 * 1024;
/** What a Commit takes in memory beside its data. */
const COMMIT_OVERHEAD_BYTES = 400;

/** Gathers Commits from every stream's feed while the handler works, and hands them over together. */
export class Tail {
  readonly #followers: [Feed, Follower][];
  #backlog: StoredCommit[] = [];
  #backlogBytes = 0;
  #stopped = false;
  #wake = () => {};

  constructor(feeds: Feed[], after: readonly number[]) {
    this.#followers = feeds.map((feed, stream) => {
      const follower: Follower = {
        position: after[stream] ?? 0,
        take: (commits) => this.#take(follower, commits),
        isFull: () => this.#backlogBytes >= BACKLOG_BYTES_MAX,
      };
      return [feed, follower];
    });
  }

  async run(handler: (commits: StoredCommit[]) => void | Promise<void>): Promise<void> {
    while (!this.#stopped) {
      const commits = this.#backlog;
      this.#backlog = [];
      this.#backlogBytes = 0;
      for (const [feed, follower] of this.#followers) feed.supply(follower);
      await (commits.length > 0 ? handler(commits) : new Promise<void>((resolve) => (this.#wake = resolve)));
    }
  }

  readonly stop = (): void => {
    this.#stopped = true;
    for (const [feed, follower] of this.#followers) feed.leave(follower);
    this.#wake();
  };

  #take(follower: Follower, commits: StoredCommit[]): void {
    for (const commit of commits) {
      // It may have been ahead of the shared cursor when it joined.
      if (commit.position <= follower.position) continue;
      follower.position = commit.position;
      this.#backlog.push(commit);
      this.#backlogBytes += commit.data.length + COMMIT_OVERHEAD_BYTES;
    }
    this.#wake();
  }
}
