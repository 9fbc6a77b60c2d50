import { ConfigError } from "../../../core/errors.js";
import type { Logger } from "../../logger.js";
import type { ServerLinks } from "../../tls/client.js";
import { checkCheckpoint, checkKey, checkPosition, checkRunId, checkValue, isRunId } from "../checks.js";
import type { SharedStorage } from "../shared-storage.js";
import type { LiveListener, Page, RunAddress, Storage } from "../storage.js";
import { demand, retrying } from "./api.js";
import { Connection } from "./connection.js";
import { Feed } from "./feed.js";
import { Hearsay } from "./hearsay.js";
import { createValue, getValue, listSubjects, putValue, removeSubjects } from "./keys.js";
import { Live } from "./live.js";
import { Monitor } from "./monitor.js";
import { readRun } from "./read.js";
import { checkNodes, checkServer, watchNodes } from "./server-checks.js";
import { openStreams, type RecordsStream } from "./streams.js";
import { KEYS_PREFIX, SLOTS, deltasSubject, runIdOf, runSubject, slotOf, tenantFilter } from "./subjects.js";
import { Tail } from "./tail.js";
import { Writer } from "./writer.js";

export interface JetStreamOptions extends ServerLinks {
  /** `nats://[user:password@]host[:port]` or `tls://...`, with commas between servers. */
  url: string;
  token?: string;
  /** Each node's monitoring port, which shows whether it syncs every write and whether its disk is full. */
  monitorUrls?: string[];
  /** Skips that check, and accepts that a power cut can lose acknowledged writes. */
  acceptUnsynced?: boolean;
  /** How many streams share the Runs: 1 by default, 64 at most, and fixed when the store is first opened. */
  streams?: number;
  /** How many nodes keep each stream: 1 by default, 5 at most. A stream with fewer is raised, and none is lowered. */
  replicas?: number;
  /** Whether other processes tail what this one writes, so that it is worth passing its batches on. */
  tailedElsewhere?: boolean;
  /** Whether it has many `live` readers and no tail. Where writes come in batches, a tail then feeds them for less. */
  manyViewers?: boolean;
  logger: Logger;
}

export async function openJetStream(options: JetStreamOptions): Promise<SharedStorage> {
  const { url, token, monitorUrls = [], acceptUnsynced = false, streams: count = 1, replicas = 1, logger } = options;
  if (!Number.isInteger(count) || count < 1 || count > SLOTS) {
    throw new ConfigError(`The number of streams must be from 1 to ${SLOTS}, not ${count}.`);
  }
  const connection = await Connection.open(url, token, new Monitor(monitorUrls, options.caFile), logger, options);
  try {
    checkServer(connection, replicas);
    const nodes = acceptUnsynced ? [] : await checkNodes(connection, replicas);
    const { streams, slots } = await openStreams(connection, count, replicas);
    if (connection.server.clustered) await watchNodes(connection, nodes, streams);
    const storage = new JetStreamStorage(connection, streams, slots, options.tailedElsewhere);
    if (options.manyViewers && streams.every(({ atomic }) => atomic))
      void storage.tail(await storage.heads(), () => undefined, new AbortController().signal).catch(() => undefined);
    return storage;
  } catch (error) {
    await connection.close();
    throw error;
  }
}

interface OpenStream {
  stream: RecordsStream;
  writer: Writer;
  live: Live;
  feed: Feed;
}

class JetStreamStorage implements SharedStorage {
  readonly streams: number;
  readonly #connection: Connection;
  readonly #open: OpenStream[];
  readonly #slots: number[];
  readonly #tails = new Set<Tail>();
  readonly #lastPuts = new Map<string, Promise<void>>();

  constructor(connection: Connection, streams: RecordsStream[], slots: number[], tailedElsewhere = false) {
    this.streams = streams.length;
    this.#connection = connection;
    this.#slots = slots;
    this.#open = streams.map((stream) => {
      const live = new Live(connection, stream);
      const hearsay = new Hearsay(connection, stream.index);
      const feed = new Feed(connection, stream, live, hearsay);
      const writer = new Writer(connection, stream, (commits) => {
        if (tailedElsewhere) hearsay.tell(commits);
        feed.acknowledged(commits);
      });
      return { stream, live, feed, writer };
    });
  }

  get isReachable(): boolean {
    return this.#connection.connected && this.#connection.leaders.haveQuorum;
  }

  append(run: RunAddress, after: number, data: Uint8Array): Promise<number | undefined> {
    // Not `async`, which would cost every Commit a second promise.
    try {
      checkPosition(after);
      checkValue(data);
      return this.#streamOf(run.runId).writer.append(run.runId, runSubject(run), after, data);
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  async read(runId: string, after: number): Promise<Page> {
    checkPosition(after);
    if (!isRunId(runId)) return { commits: [], more: false };
    return readRun(this.#connection, this.#streamOf(runId).stream, runId, after);
  }

  async purge(run: RunAddress, before: number): Promise<void> {
    checkPosition(before);
    const { name } = this.#streamOf(run.runId).stream;
    // The server takes 0 and 1 to mean no bound.
    if (before <= 1) return;
    const request = { filter: runSubject(run), seq: before };
    await retrying(this.#connection, () => demand(this.#connection, `STREAM.PURGE.${name}`, request));
  }

  async runs(tenant: string): Promise<string[]> {
    const lists = this.#open.map(({ stream }) => listSubjects(this.#connection, tenantFilter(tenant), stream.name));
    return (await Promise.all(lists)).flat().map(runIdOf);
  }

  heads(): Promise<number[]> {
    return retrying(this.#connection, () => this.#headsOnce());
  }

  async tail(...[after, handler, signal]: Parameters<Storage["tail"]>): Promise<void> {
    const feeds = this.#open.map(({ feed }) => feed);
    const tail = new Tail(feeds, after);
    this.#tails.add(tail);
    signal.addEventListener("abort", tail.stop);
    try {
      const heads = await this.#awaitHeads(signal);
      if (!heads) return;
      checkCheckpoint(after, heads);
      await tail.run(handler);
    } finally {
      tail.stop();
      this.#tails.delete(tail);
      signal.removeEventListener("abort", tail.stop);
    }
  }

  live(runId: string, listener: LiveListener): () => void {
    const { live, writer } = this.#streamOf(runId);
    return live.listen(runId, writer.acknowledged, listener);
  }

  sendDeltas(runId: string, data: Uint8Array): void {
    checkRunId(runId);
    this.#connection.publish(deltasSubject(runId), data);
  }

  onDeltas(runId: string, listener: (data: Uint8Array) => void): () => void {
    checkRunId(runId);
    return this.#connection.subscribe(deltasSubject(runId), (message) => listener(message.data));
  }

  announce(topic: string, text: string): void {
    this.#connection.publish(`runnel.roles.${topic}`, text);
  }

  onAnnouncement(topic: string, listener: (text: string) => void): () => void {
    return this.#connection.subscribe(`runnel.roles.${topic}`, ({ data }) => listener(Buffer.from(data).toString()));
  }

  async get(key: string): Promise<Uint8Array | undefined> {
    return getValue(this.#connection, keySubject(key));
  }

  async put(key: string, value: Uint8Array): Promise<void> {
    checkValue(value);
    const [subject, since] = [keySubject(key), performance.now()];
    // Puts of one key go in turn, or they would keep failing each other's conditions.
    const write = () => putValue(this.#connection, subject, value, since);
    const put = this.#lastPuts.get(key)?.then(write, write) ?? write();
    this.#lastPuts.set(key, put);
    await put.finally(() => this.#lastPuts.get(key) === put && this.#lastPuts.delete(key));
  }

  async create(key: string, value: Uint8Array): Promise<Uint8Array> {
    checkValue(value);
    return createValue(this.#connection, keySubject(key), value);
  }

  async keys(prefix: string): Promise<string[]> {
    const subjects = await listSubjects(this.#connection, `${keySubject(prefix)}.>`);
    return subjects.map((subject) => subject.slice(KEYS_PREFIX.length));
  }

  async remove(prefix: string): Promise<void> {
    await removeSubjects(this.#connection, `${keySubject(prefix)}.>`);
  }

  async close(): Promise<void> {
    for (const tail of this.#tails) tail.stop();
    await this.#connection.close();
  }

  #streamOf(runId: string): OpenStream {
    checkRunId(runId);
    return this.#open[this.#slots[slotOf(runId)]!]!;
  }

  #headsOnce(): Promise<number[]> {
    const { leaders } = this.#connection;
    return Promise.all(this.#open.map(async ({ stream }) => (await leaders.info(stream.name)).state.last_seq));
  }

  /** A tail waits out any outage, also at its start. */
  async #awaitHeads(signal: AbortSignal): Promise<number[] | undefined> {
    const attempt = async () => (signal.aborted ? undefined : this.#headsOnce());
    try {
      return await retrying(this.#connection, attempt, Infinity);
    } catch (error) {
      if (this.#connection.closed) return undefined;
      throw error;
    }
  }
}

function keySubject(key: string): string {
  checkKey(key);
  return KEYS_PREFIX + key;
}
