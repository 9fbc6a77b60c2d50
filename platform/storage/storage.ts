/** One stored message of a Run's log. `position` is its sequence in the stream, which is not a Record's `seq`. */
export interface StoredCommit {
  runId: string;
  /** Which stream holds it, from 0. */
  stream: number;
  position: number;
  data: Uint8Array;
}

export interface Page {
  commits: StoredCommit[];
  /** False only if the page reaches the Run's last Commit, as the stream's leader knew it during this read. */
  more: boolean;
}

export interface RunAddress {
  tenant: string;
  runId: string;
}

export interface LiveListener {
  onCommit(data: Uint8Array): void;
  /** Commits may have been missed, as after a reconnect. */
  onGap(): void;
}

/** The most that `append`, `put` and `create` take: NATS's default message limit, less room for headers. */
export const VALUE_BYTES_MAX = 1000 * 1024;

/**
 * The one port below the services. It knows bytes, and nothing of Records.
 *
 * Whatever it acknowledges or hands out is on disk. A call that cannot be done fails with `Unavailable` or
 * `StorageFull`; a write that failed so may still have been stored. Bytes that it is given must not change
 * afterwards, and bytes that it hands out may be views of larger buffers. A key is dot-separated tokens of `A-Za-z0-9_-`.
 */
export interface Storage {
  /** How many streams share the Runs. A checkpoint has one position for each. */
  readonly streams: number;

  /**
   * Stores `data` if the Run's last Commit is at position `after` (0 for a new Run), and gives its position. If
   * those very bytes already follow `after`, that is a success too. Gives `undefined` if other bytes do.
   */
  append(run: RunAddress, after: number, data: Uint8Array): Promise<number | undefined>;

  /** A Run's Commits after a position, whichever tenant owns it: a few MiB at most, and none for an unknown Run. */
  read(runId: string, after: number): Promise<Page>;

  /**
   * Removes a Run's Commits before a position, for tails too. The last Commit of a stream must stay, since a reader
   * knows by it that it has caught up.
   */
  purge(run: RunAddress, before: number): Promise<void>;

  /** The ids of a tenant's Runs, in no set order. */
  runs(tenant: string): Promise<string[]>;

  /** The last position of each stream. */
  heads(): Promise<number[]>;

  /**
   * Hands over every Commit after the checkpoint, once and in stream order, and then each new one as it is stored.
   * It waits for the handler, holds a bounded backlog and outlives reconnects. It resolves when `signal` aborts, and
   * rejects if the handler does.
   */
  tail(
    after: readonly number[],
    handler: (commits: StoredCommit[]) => void | Promise<void>,
    signal: AbortSignal,
  ): Promise<void>;

  /** One Run's Commits from now on, at most once each. Returns what ends the subscription. */
  live(runId: string, listener: LiveListener): () => void;

  /** Sends token deltas to whoever listens now. They are not stored and may be lost. */
  sendDeltas(runId: string, data: Uint8Array): void;
  onDeltas(runId: string, listener: (data: Uint8Array) => void): () => void;

  /** The value last acknowledged under a key. */
  get(key: string): Promise<Uint8Array | undefined>;
  put(key: string, value: Uint8Array): Promise<void>;
  /** Stores the value unless the key has one, and gives the value that the key has now. */
  create(key: string, value: Uint8Array): Promise<Uint8Array>;
  /** The keys that start with `prefix` and a dot, in no set order. */
  keys(prefix: string): Promise<string[]>;
  /** Removes the keys that start with `prefix` and a dot. */
  remove(prefix: string): Promise<void>;

  close(): Promise<void>;
}
