import { randomUUID } from "node:crypto";
import { pino } from "pino";
import { expect } from "vitest";
import { retrying } from "../../platform/retry.js";
import { startNatsServer } from "../../platform/servers/nats-server.js";
import { openJetStream, type JetStreamOptions } from "../../platform/storage/jetstream/index.js";
import type { RunAddress, Storage, StoredCommit } from "../../platform/storage/storage.js";
import type { NatsCluster } from "../servers/nats-cluster.js";
import { scratchFolder } from "../servers/scratch-folder.js";

/** From the test's context, as tests run side by side. */
export type Defer = (cleanUp: () => Promise<void> | void) => void;

export const silent = pino({ level: "silent" });
export const bytes = (text: string) => Buffer.from(text);
export const text = (data: Uint8Array | undefined) => data && Buffer.from(data).toString();
export const newRun = (tenant = "acme"): RunAddress => ({ tenant, runId: randomUUID() });
export const times = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, i) => make(i));

export async function until(condition: () => boolean | Promise<boolean>) {
  const deadline = Date.now() + 30_000;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`Never came true: ${String(condition)}`);
    await new Promise((resolve) => setTimeout(resolve, 5));
  }
}

/** A server of the test's own, which it may kill. */
export async function ownServer(defer: Defer, maxStoreBytes?: number) {
  const { path: dataDir, remove } = await scratchFolder();
  let server = await startNatsServer({ dataDir, maxStoreBytes });
  const { url, token } = server;
  const port = Number(new URL(url).port);
  defer(async () => {
    await server.stop();
    await remove();
  });
  const page = async (path: string) => (await fetch(`${server.monitorUrl}/${path}`)).json();
  const streams = async () => (await page("jsz?streams=true")).account_details[0].stream_detail;
  return {
    url,
    token,
    port,
    streams,
    version: (await page("varz")).version as string,
    consumers: async () => (await page("jsz")).consumers as number,
    async open(options: Partial<JetStreamOptions> = {}) {
      const storage = await openJetStream({ url, token, monitorUrls: [server.monitorUrl], logger: silent, ...options });
      defer(() => storage.close());
      return storage;
    },
    async kill() {
      process.kill(server.pid, "SIGKILL");
      await server.stop();
    },
    async start() {
      server = await startNatsServer({ dataDir, port });
    },
  };
}

/** Appends one after another to a new Run, and gives the positions. */
export async function appendAll(storage: Storage, run: RunAddress, values: Uint8Array[]) {
  const positions: number[] = [];
  for (const value of values) {
    const position = await storage.append(run, positions.at(-1) ?? 0, value);
    expect(position).toBeDefined();
    positions.push(position!);
  }
  return positions;
}

export async function readAll(storage: Storage, runId: string, after = 0) {
  const commits: StoredCommit[] = [];
  for (let more = true; more;) {
    const page = await storage.read(runId, commits.at(-1)?.position ?? after);
    commits.push(...page.commits);
    more = page.more;
  }
  return commits;
}

/** Tails into `seen`, and waits for `pace` after each batch. */
export function follow(storage: Storage, after: number[], pace?: (commits: StoredCommit[]) => Promise<void> | void) {
  const seen: StoredCommit[] = [];
  const abort = new AbortController();
  const handler = (commits: StoredCommit[]) => {
    for (const commit of commits) seen.push(commit);
    return pace?.(commits);
  };
  const ended = storage.tail(after, handler, abort.signal);
  return {
    seen,
    ended,
    positions: (stream = 0) => seen.filter((commit) => commit.stream === stream).map((commit) => commit.position),
    stop: () => (abort.abort(), ended),
  };
}

export function watch(storage: Storage, runId: string) {
  const events: string[] = [];
  const stop = storage.live(runId, { onCommit: (data) => events.push(text(data)!), onGap: () => events.push("gap") });
  return { events, stop };
}

/** With three replicas, however long the nodes take to elect a leader. */
export async function openOn(cluster: NatsCluster, defer: Defer, options: Partial<JetStreamOptions> = {}) {
  const { url, token, monitorUrl } = cluster;
  const all = { url, token, monitorUrls: monitorUrl.split(","), replicas: 3, logger: silent, ...options };
  const storage = await retrying(
    () => openJetStream(all),
    () => true,
  );
  defer(() => storage.close());
  return storage;
}
