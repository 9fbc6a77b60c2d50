import { getChunks, putChunks } from "../chunks.js";
import type { Storage } from "../storage/storage.js";
import type { BlobStore } from "./blob-store.js";

const prefixOf = (key: string): string => `blob.${key.replaceAll("/", ".")}`;

/** Chunks beside the logs. Its `delete` also takes the start of a key, up to a slash. */
export const jetStreamBlobs = (storage: Storage): BlobStore => ({
  name: "JetStream",
  put: (key, data) => putChunks(storage, prefixOf(key), data),
  get: (key) => getChunks(storage, prefixOf(key)),
  delete: (key) => storage.remove(prefixOf(key)),
});
