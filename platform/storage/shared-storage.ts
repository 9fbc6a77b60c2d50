import type { Storage } from "./storage.js";

/** A storage that other processes have open too. */
export interface SharedStorage extends Storage {
  /** Whether a write could be stored now, as far as this process has heard. */
  readonly isReachable: boolean;
  /** Tells every process that listens now, this one included. It is not stored and may be lost. `topic` is a key. */
  announce(topic: string, text: string): void;
  onAnnouncement(topic: string, listener: (text: string) => void): () => void;
}
