import { z } from "zod";
import { check } from "../core/check.js";
import { plain } from "../core/views/plain.js";
import { Commit, Scope } from "../gen/runnel/v1/record.js";
import { runRecordOf, type RunRecord } from "./records.js";

const credentialsSchema = z.object({
  url: z.string(),
  user: z.string(),
  password: z.string(),
  inboxPrefix: z.string(),
  consumer: z.string(),
  streams: z.array(z.string()).min(1),
});

const optionsSchema = z.strictObject({
  signal: z.instanceof(AbortSignal).optional(),
  /** The authority of NATS's certificate, if it is not a public one. */
  caFile: z.string().optional(),
  /** Allows a link in the clear to a host other than loopback. */
  acceptCleartext: z.boolean().optional(),
});

export type SubscriberCredentials = z.input<typeof credentialsSchema>;
export type SubscribeOptions = z.input<typeof optionsSchema>;

/** Records of one Run that were stored together. */
export interface RunCommit {
  runId: string;
  scope: Scope;
  records: RunRecord[];
}

/**
 * Calls `handler` with each Commit that a subscriber has not acknowledged, and acknowledges it once the handler has
 * returned. It outlives reconnects, resolves when `signal` aborts, and rejects if the handler does.
 */
export async function subscribe(
  credentials: SubscriberCredentials,
  handler: (commit: RunCommit) => unknown,
  options: SubscribeOptions = {},
): Promise<void> {
  const checked = check(credentialsSchema, credentials, "credentials");
  const { readCommits } = await import("../platform/subscribers/reader.js");
  function handle(data: Uint8Array): unknown {
    const { runId, scope = Scope.create(), records } = Commit.decode(data);
    return handler({ runId, scope: plain(scope), records: records.map((it) => runRecordOf(runId, { ...it, scope })) });
  }
  await readCommits(checked, handle, check(optionsSchema, options, "options"));
}
