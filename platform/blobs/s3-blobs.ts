import type { AwsClient } from "aws4fetch";
import { z } from "zod";
import { check } from "../../core/check.js";
import { ConfigError, Unavailable } from "../../core/errors.js";
import { sha256 } from "../../core/ids.js";
import { Egress, reasonOf } from "../egress/egress.js";
import type { BlobStore } from "./blob-store.js";

const credential = z.string().regex(/^[!-~]+$/, "must be visible ASCII characters");

const optionsSchema = z.strictObject({
  bucket: z.string().regex(/^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$/, "must be a bucket's name"),
  prefix: z
    .string()
    .regex(/^(\w[\w.-]*(\/|$))*$/, "must be names of A-Za-z0-9_.- with slashes between them")
    .default(""),
  region: z
    .string()
    .regex(/^[\w-]+$/, "must be like eu-west-1")
    .default("us-east-1"),
  endpoint: z
    .string()
    .regex(/^https?:\/\/[^@?#\s]+$/, "must be an http or https URL, without credentials or a query")
    .pipe(z.url())
    .optional(),
  accessKeyId: credential,
  secretAccessKey: credential,
  sessionToken: credential.optional(),
});

export type S3Options = z.input<typeof optionsSchema>;

const ANSWER_MS = 10_000;
/** The slowest transfer that is waited for: 250 kB/s. */
const BYTES_PER_MS_MIN = 250;
const ALREADY_THERE = 412;
const PASSING_CODES = ["RequestTimeout", "ConditionalRequestConflict", "OperationAborted"];

function bucketUrlOf({ bucket, region, endpoint }: z.output<typeof optionsSchema>): string {
  if (endpoint) return `${endpoint.replace(/\/+$/, "")}/${bucket}`;
  const host = `s3.${region}.amazonaws.com`;
  // AWS's certificate does not cover a name with dots.
  return bucket.includes(".") ? `https://${host}/${bucket}` : `https://${bucket}.${host}`;
}

/** Blobs as objects in a bucket of AWS S3, or of a server with its API and conditional writes. */
export function s3Blobs(given: S3Options): BlobStore {
  const options = check(optionsSchema, given, "s3Blobs", ConfigError);
  const prefix = options.prefix.replace(/[^/]$/, "$&/");
  const name = `s3://${options.bucket}/${prefix}`;
  const fetch = new Egress().fetch("operator");
  let signer: Promise<AwsClient> | undefined;

  async function exchange(method: string, key: string, body?: Uint8Array): Promise<{ status: number; data: Buffer }> {
    signer ??= import("aws4fetch").then(({ AwsClient }) => new AwsClient({ ...options, service: "s3" }));
    const url = `${bucketUrlOf(options)}/${prefix}${key}`;
    // With the hash, the server refuses a body that was damaged on the way.
    const own = body && { "if-none-match": "*", "x-amz-content-sha256": sha256(body) };
    const { headers } = await (await signer).sign(url, { method, headers: own });
    const call = new AbortController();
    const allow = (bytes: number) =>
      setTimeout(() => call.abort(new Error("no answer in time")), ANSWER_MS + bytes / BYTES_PER_MS_MIN);
    let timer = allow(body?.length ?? 0);
    try {
      const response = await fetch(url, { method, headers, body, signal: call.signal, redirect: "manual" });
      clearTimeout(timer);
      timer = allow(Number(response.headers.get("content-length")));
      return { status: response.status, data: Buffer.from(await response.arrayBuffer()) };
    } catch (cause) {
      throw new Unavailable(`Cannot reach ${name}: ${reasonOf(cause)}`, {}, { cause });
    } finally {
      clearTimeout(timer);
    }
  }

  async function request(method: string, key: string, body?: Uint8Array): Promise<Uint8Array | undefined> {
    const { status, data } = await exchange(method, key, body);
    if (status < 300) return data;
    // The rest of a refusal may quote the request, and so its session token.
    const code = /<Code>(\w+)<\/Code>/.exec(data.toString())?.[1] ?? "";
    if (body ? status === ALREADY_THERE : code === "NoSuchKey") return undefined;
    const message = `${name} answered a ${method} with ${`${status} ${code}`.trim()}.`;
    if (status >= 500 || status === 429 || PASSING_CODES.includes(code)) throw new Unavailable(message);
    throw new ConfigError(`${message} Check the bucket, its region and the credentials.`);
  }

  return {
    name,
    put: async (key, data) => void (await request("PUT", key, data)),
    get: (key) => request("GET", key),
    delete: async (key) => void (await request("DELETE", key)),
  };
}
