import { Listeners } from "../listeners.js";
import type { LiveListener, StoredCommit } from "../storage.js";
import type { Connection } from "./connection.js";
import type { RecordsStream } from "./streams.js";
import { runFilter } from "./subjects.js";
import { SyncGate } from "./sync-gate.js";

interface Viewer {
  runId: string;
  listener: LiveListener;
  /** The feed may still hold Commits that were acknowledged before the viewer came. */
  after: number;
  unsubscribe?: () => void;
  ended: boolean;
}

/** Serves `live` for one stream: from the tails' shared feed while that runs, else from what the server republishes. */
export class Live {
  readonly #connection: Connection;
  readonly #fed = new Listeners<Viewer>();
  readonly #subscribed = new Set<Viewer>();
  readonly #gate: SyncGate<{ viewer: Viewer; data: Uint8Array }>;
  #feeding = false;

  constructor(connection: Connection, stream: RecordsStream) {
    this.#connection = connection;
    this.#gate = new SyncGate(
      connection,
      stream.name,
      (items) => items.forEach(({ viewer, data }) => this.#tell(viewer, data)),
      (items) => new Set(items.map(({ viewer }) => viewer)).forEach((viewer) => this.#tell(viewer, "gap")),
    );
    connection.watch((connected) => {
      if (connected) for (const viewer of [...this.#subscribed]) this.#tell(viewer, "gap");
    });
  }

  listen(runId: string, after: number, listener: LiveListener): () => void {
    const viewer: Viewer = { runId, listener, after, unsubscribe: undefined, ended: false };
    if (this.#feeding) this.#fed.add(runId, viewer);
    else this.#subscribe(viewer);
    return () => {
      viewer.ended = true;
      viewer.unsubscribe?.();
      this.#subscribed.delete(viewer);
      this.#fed.delete(runId, viewer);
    };
  }

  feedStarted(): void {
    this.#feeding = true;
  }

  feed(commits: StoredCommit[]): void {
    for (const { runId, position, data } of commits) {
      const viewers = this.#fed.of(runId);
      if (viewers) for (const viewer of viewers) if (position > viewer.after) this.#tell(viewer, data);
    }
  }

  feedStopped(): void {
    this.#feeding = false;
    for (const viewer of this.#fed.take()) {
      this.#subscribe(viewer);
      queueMicrotask(() => this.#tell(viewer, "gap"));
    }
  }

  #subscribe(viewer: Viewer): void {
    this.#subscribed.add(viewer);
    viewer.unsubscribe = this.#connection.subscribe(runFilter("live", viewer.runId), (message) => {
      this.#gate.add({ viewer, data: message.data }, message);
    });
  }

  #tell({ runId, listener, ended }: Viewer, news: Uint8Array | "gap"): void {
    if (ended || this.#connection.closed) return;
    try {
      if (news === "gap") listener.onGap();
      else listener.onCommit(news);
    } catch (error) {
      this.#connection.logger.error({ err: error, runId }, "A live listener failed");
    }
  }
}
