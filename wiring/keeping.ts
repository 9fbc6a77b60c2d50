import { isAbsolute } from "node:path";
import { z } from "zod";
import { check } from "../core/check.js";
import { ConfigError } from "../core/errors.js";
import type { BlobStore } from "../platform/blobs/blob-store.js";
import type { BlobStores } from "../platform/blobs/blobs.js";
import { fileBlobs } from "../platform/blobs/file-blobs.js";
import { s3Blobs } from "../platform/blobs/s3-blobs.js";

/** Where content is kept, and for how long. */
export interface KeepingOptions {
  /** JetStream unless set. Of a list, the first takes new blobs and all are read. */
  blob?: BlobStore | BlobStores;
  /** Erases a Run's tree this long after it has settled. Nothing is erased unless set. */
  retentionDays?: number;
  /** How long an erased Run's tombstone stays: 400 unless set. */
  tombstoneDays?: number;
}

/** Long enough for a year's bills to add up. */
const TOMBSTONE_DAYS = 400;
const DAYS_MAX = 36_500;

const isStore = (store: Partial<BlobStore> | "jetstream" | null): boolean =>
  store === "jetstream" ||
  (typeof store?.name === "string" &&
    (["put", "get", "delete"] as const).every((method) => typeof store[method] === "function"));

const retentionDays = z.number().positive().max(DAYS_MAX);
/** A log replica trusts its cache for an hour, so a tombstone must outlast that. */
const tombstoneDays = z.number().min(1).max(DAYS_MAX);

const keepingSchema = z.object({
  blob: z.preprocess(
    (stores = []) => [stores].flat(),
    z.array(z.custom<BlobStores[number]>((store) => isStore(store as BlobStore), "must be a BlobStore")),
  ),
  retentionDays: retentionDays.optional(),
  tombstoneDays: tombstoneDays.default(TOMBSTONE_DAYS),
});

export type Keeping = z.output<typeof keepingSchema>;

export const keepingOf = (options: KeepingOptions): Keeping => check(keepingSchema, options, "options", ConfigError);

export const KEEPING_SETTINGS = {
  RUNNEL_BLOB_STORES: z.string().default("jetstream"),
  RUNNEL_S3_ENDPOINT: z.string().optional(),
  RUNNEL_S3_REGION: z.string().optional(),
  RUNNEL_S3_ACCESS_KEY_ID: z.string().optional(),
  RUNNEL_S3_SECRET_ACCESS_KEY: z.string().optional(),
  RUNNEL_S3_SESSION_TOKEN: z.string().optional(),
  RUNNEL_RETENTION_DAYS: z.coerce.number().pipe(retentionDays).optional(),
  RUNNEL_TOMBSTONE_DAYS: z.coerce.number().pipe(tombstoneDays).default(TOMBSTONE_DAYS),
};

type KeepingSettings = z.output<z.ZodObject<typeof KEEPING_SETTINGS>>;

function storeAt(place: string, settings: KeepingSettings): BlobStores[number] {
  if (place === "jetstream") return place;
  if (isAbsolute(place)) return fileBlobs(place);
  const [, bucket, prefix] = /^s3:\/\/([^/]*)\/?(.*)$/.exec(place) ?? [];
  if (bucket === undefined)
    throw new ConfigError("Each of RUNNEL_BLOB_STORES must be `jetstream`, an absolute path or s3://bucket/prefix.");
  const { RUNNEL_S3_ACCESS_KEY_ID: accessKeyId, RUNNEL_S3_SECRET_ACCESS_KEY: secretAccessKey } = settings;
  if (!accessKeyId || !secretAccessKey)
    throw new ConfigError("An s3:// blob store needs RUNNEL_S3_ACCESS_KEY_ID and RUNNEL_S3_SECRET_ACCESS_KEY.");
  const { RUNNEL_S3_ENDPOINT: endpoint, RUNNEL_S3_REGION: region, RUNNEL_S3_SESSION_TOKEN: sessionToken } = settings;
  return s3Blobs({ bucket, prefix, endpoint, region, accessKeyId, secretAccessKey, sessionToken });
}

export const blobStoresIn = (settings: KeepingSettings): BlobStores =>
  settings.RUNNEL_BLOB_STORES.split(",").map((place) => storeAt(place.trim(), settings));

export const retentionIn = (settings: KeepingSettings): Omit<Keeping, "blob"> => ({
  retentionDays: settings.RUNNEL_RETENTION_DAYS,
  tombstoneDays: settings.RUNNEL_TOMBSTONE_DAYS,
});
