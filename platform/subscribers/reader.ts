import { connect, ErrorCode, NatsError, type JsMsg, type NatsConnection } from "nats";
import { messageOf } from "../../core/check.js";
import { SubscriberNotFound, Unauthenticated, Unavailable } from "../../core/errors.js";
import type { SubscriberCredentials } from "../../gen/runnel/v1/runnel.js";
import { parseServers } from "../storage/jetstream/server-url.js";
import { tlsOptionsFor } from "../storage/jetstream/tls.js";
import type { ServerLinks } from "../tls/client.js";
import { Wakeup } from "../wakeup.js";
import { syncedSubjectOf } from "./login.js";
import "../storage/jetstream/mend-client.js";

/** Less than a machine takes to restart, so that the answer is from the server that sent the Commit. */
const SYNCED_MS = 2000;
/** A pull that was lost with a server is noticed after two of these. */
const HEARTBEAT_MS = 1000;
/** The client also waits this long before it looks again for a consumer that has no leader. */
const PULL_MS = 3000;
const PULL_MESSAGES_MAX = 256;

interface Delivery {
  message: JsMsg;
  isSynced: Promise<boolean> | true;
}

function open(
  { url, user, password, inboxPrefix }: SubscriberCredentials,
  links: ServerLinks,
): Promise<NatsConnection> {
  const { hosts, tls } = parseServers(url);
  return connect({
    servers: hosts,
    ...tlsOptionsFor(hosts, tls, links),
    user,
    pass: password,
    inboxPrefix,
    maxReconnectAttempts: -1,
    reconnectTimeWait: 250,
    // A login is also refused while no gateway is there to check it.
    ignoreAuthErrorAbort: true,
    pingInterval: 5000,
    resolve: false,
  });
}

/**
 * A single server hands out the Commits of an atomic batch before it has synced them, and a power cut would then take
 * back what had been billed. A get waits for that sync, so an answer from the same server proves it.
 */
function syncOf(nats: NatsConnection, stream: string, message: JsMsg): Delivery["isSynced"] {
  if (!message.headers?.has("Nats-Batch-Id")) return true;
  const server = nats.info?.server_id;
  return nats.request(syncedSubjectOf(stream), undefined, { timeout: SYNCED_MS }).then(
    ({ headers }) => headers?.code === 404 && nats.info?.server_id === server,
    () => false,
  );
}

function errorOf(cause: unknown): Error {
  if (cause instanceof NatsError && cause.code === (ErrorCode.AuthorizationViolation as string))
    return new Unauthenticated("NATS refused the subscriber: it is unknown or removed, or no gateway is running.");
  if (/consumer (?:not found|deleted)/.test(messageOf(cause)))
    return new SubscriberNotFound("The subscriber has been removed.");
  return cause instanceof NatsError
    ? new Unavailable(`NATS cannot be read: ${cause.message}.`, {}, { cause })
    : (cause as Error);
}

/** Hands over each Commit's bytes once they are on disk, one at a time, and acknowledges each when that is done. */
export async function readCommits(
  credentials: SubscriberCredentials,
  handle: (data: Uint8Array) => unknown,
  { signal, ...links }: ServerLinks & { signal?: AbortSignal },
): Promise<void> {
  const nats = await open(credentials, links).catch((error: unknown) => Promise.reject(errorOf(error)));
  const held = new Set<Delivery>();
  const wakeup = new Wakeup();
  const stops: (() => void)[] = [];
  let failure: Error | undefined;

  async function pull(stream: string): Promise<void> {
    const consumer = await nats.jetstream().consumers.get(stream, credentials.consumer);
    const { max_ack_pending: inFlight = 1, ack_wait: ackNanos = 30e9 } = (await consumer.info(true)).config;
    // The server holds back all but `inFlight` anyway, so one pull can stand for many turns.
    const messages = await consumer.consume({
      max_messages: Math.max(inFlight, PULL_MESSAGES_MAX),
      expires: PULL_MS,
      idle_heartbeat: HEARTBEAT_MS,
      abort_on_missing_resource: true,
    });
    const working = setInterval(() => held.forEach(({ message }) => message.working()), ackNanos / 3e6).unref();
    stops.push(() => (clearInterval(working), messages.stop()));
    for await (const message of messages) {
      held.add({ message, isSynced: syncOf(nats, stream, message) });
      wakeup.ring();
    }
    throw new Unavailable("NATS has ended the subscription.");
  }

  signal?.addEventListener("abort", wakeup.ring);
  for (const stream of credentials.streams)
    pull(stream).catch((error: unknown) => ((failure ??= errorOf(error)), wakeup.ring()));
  try {
    while (!signal?.aborted) {
      if (failure) throw failure;
      const [next] = held;
      if (!next) await wakeup.wait();
      else if (await next.isSynced) {
        await handle(next.message.data);
        next.message.ack();
      } else next.message.nak();
      if (next) held.delete(next);
    }
  } finally {
    signal?.removeEventListener("abort", wakeup.ring);
    for (const stop of stops) stop();
    for (const { message } of held) message.nak();
    await Promise.race([nats.flush().catch(() => undefined), new Promise((end) => setTimeout(end, 1000).unref())]);
    await nats.close();
  }
}
