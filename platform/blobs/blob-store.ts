/**
 * Where large content is kept. A key is tokens of `a-z0-9-` with slashes between them, and never begins another key.
 * Any error counts as an outage, except that a `ConfigError` also stops a process from starting.
 */
export interface BlobStore {
  /** For messages, so it holds no secret. */
  readonly name: string;
  /** Resolves once the key's bytes are on disk. A key that has some keeps them, and no reader sees a part. */
  put(key: string, data: Uint8Array): Promise<void>;
  get(key: string): Promise<Uint8Array | undefined>;
  /** Harmless if there is no such key. */
  delete(key: string): Promise<void>;
}
