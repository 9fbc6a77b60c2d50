import { setTimeout as sleep } from "node:timers/promises";
import { Events, MsgHdrsImpl, NatsError, connect, createInbox, type NatsConnection } from "nats";
import { ConfigError, Unavailable } from "../../../core/errors.js";
import type { Logger } from "../../logger.js";
import { loginWith } from "../../servers/nats-accounts.js";
import type { ServerLinks } from "../../tls/client.js";
import { Leaders } from "./leaders.js";
import "./mend-client.js";
import type { Monitor } from "./monitor.js";
import { parseServers } from "./server-url.js";
import { NO_TLS, tlsOptionsFor } from "./tls.js";

/** Each field is decoded when first read, and `headers` is slow: keep it off the path of every Commit. */
export interface Message {
  readonly subject: string;
  readonly reply?: string;
  readonly data: Uint8Array;
  readonly headers?: { code: number; description: string; get(name: string): string };
  json<T>(): T;
  /** As the server counts it against a pull's `max_bytes`. */
  size(): number;
}

/** Gets `undefined` after a time-out or a disconnect, and returns `"more"` to wait for a further reply. */
export type OnReply = (reply: Message | undefined) => "more" | void;

export interface ServerFacts {
  version: string;
  maxPayload: number;
  /** False only where no JetStream can be behind this server. */
  jetStream: boolean;
  clustered: boolean;
}

/** Time-outs are counted in ticks of one timer, so a stalled event loop does not expire replies that have come. */
const TICK_MS = 500;
const REPLY_TICKS = 6;
const CONNECT_TIMEOUT_MS = 5000;
/** Where there are other nodes to try, one that is frozen or cut off is left sooner. */
const WITH_SPARES = { timeout: 2000, pingInterval: 1000, maxPingOut: 2 };
const CLOSE_TIMEOUT_MS = 1000;

/** Header lines that are already in wire form. The client's own builder costs more than the rest of a publish. */
class HeaderLines extends MsgHdrsImpl {
  constructor(private readonly lines: string) {
    super();
  }
  override encode(): Uint8Array {
    return Buffer.from(`NATS/1.0\r\n${this.lines}\r\n`, "latin1");
  }
}

/** The only module that knows the NATS client. */
export class Connection {
  readonly server: ServerFacts;
  readonly hosts: string;
  readonly monitor: Monitor;
  readonly logger: Logger;
  readonly leaders = new Leaders(this);
  connected = true;
  closed = false;
  readonly #nats: NatsConnection;
  readonly #inbox = `${createInbox()}.`;
  readonly #awaited = new Map<number, { onReply: OnReply; tick: number }>();
  readonly #watchers = new Set<(connected: boolean) => void>();
  readonly #timer = setInterval(() => this.#giveUp(++this.#tick - REPLY_TICKS), TICK_MS).unref();
  #tick = 0;
  #lastId = 0;

  static async open(
    url: string,
    token: string | undefined,
    monitor: Monitor,
    logger: Logger,
    links: ServerLinks = {},
  ): Promise<Connection> {
    const { hosts, tls, credentials } = parseServers(url);
    const secret = token || credentials.token;
    const tlsOptions = tlsOptionsFor(hosts, tls, links);
    try {
      const nats = await connect({
        servers: hosts,
        ...(secret ? loginWith(secret) : credentials),
        ...tlsOptions,
        name: "runnel",
        timeout: CONNECT_TIMEOUT_MS,
        maxReconnectAttempts: -1,
        reconnectTimeWait: 100,
        ignoreAuthErrorAbort: true,
        pingInterval: 5000,
        noAsyncTraces: true,
        // The client's own resolver ignores the hosts file and search domains.
        resolve: false,
        ...(hosts.length > 1 && WITH_SPARES),
      });
      return new Connection(nats, hosts.join(", "), monitor, logger);
    } catch (cause) {
      if (cause instanceof NatsError && cause.isAuthError()) {
        throw new ConfigError(`NATS at ${hosts.join(", ")} refused the login: check the token, or user and password.`);
      }
      if (cause instanceof NatsError && cause.code === "SERVER_OPT_NA") {
        throw new ConfigError(`NATS at ${hosts.join(", ")} ${NO_TLS}`);
      }
      const reason = cause instanceof Error ? cause.message : "no answer";
      throw new Unavailable(`Cannot connect to NATS at ${hosts.join(", ")}: ${reason}.`, {}, { cause });
    }
  }

  private constructor(nats: NatsConnection, hosts: string, monitor: Monitor, logger: Logger) {
    const { version, max_payload, jetstream, cluster } = nats.info!;
    const clustered = cluster !== undefined;
    this.server = { version, maxPayload: max_payload, jetStream: jetstream === true || clustered, clustered };
    this.hosts = hosts;
    this.monitor = monitor;
    this.logger = logger;
    this.#nats = nats;
    this.subscribe(`${this.#inbox}*`, (reply) => {
      const id = Number(reply.subject.slice(this.#inbox.length));
      if (this.#awaited.get(id)?.onReply(reply) !== "more") this.#awaited.delete(id);
    });
    void this.#watchStatus();
  }

  /** At most once. `headers` is lines that each end in CRLF. */
  publish(subject: string, data: Uint8Array | string, headers?: string, reply?: string): void {
    if (!this.connected) return;
    try {
      this.#nats.publish(subject, data, { reply, headers: headers ? new HeaderLines(headers) : undefined });
    } catch (error) {
      this.logger.error({ err: error, subject }, "NATS refused a message");
    }
  }

  /** A request that costs no promise, timer or subscription of its own. */
  send(subject: string, data: Uint8Array | string, headers: string | undefined, onReply: OnReply): void {
    if (!this.connected) return queueMicrotask(() => onReply(undefined));
    const id = ++this.#lastId;
    this.#awaited.set(id, { onReply, tick: this.#tick });
    this.publish(subject, data, headers, this.#inbox + id);
  }

  /** Outlives reconnects. Returns what ends the subscription. */
  subscribe(subject: string, onMessage: (message: Message) => void): () => void {
    if (this.closed) return () => {};
    const subscription = this.#nats.subscribe(subject, {
      callback: (error, message) => {
        try {
          if (error) throw error;
          onMessage(message as unknown as Message);
        } catch (error) {
          // An exception would stop the client from reading its socket.
          this.logger.error({ err: error, subject }, "A NATS subscription failed");
        }
      },
    });
    return () => subscription.unsubscribe();
  }

  /** Tells of each disconnect and reconnect. Returns what ends that. */
  watch(watcher: (connected: boolean) => void): () => void {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }

  /** Goes on to the next node. */
  reconnect(): void {
    if (!this.closed) void this.#nats.reconnect();
  }

  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    if (this.connected) {
      await Promise.race([this.#nats.flush().catch(() => {}), sleep(CLOSE_TIMEOUT_MS, undefined, { ref: false })]);
    }
    clearInterval(this.#timer);
    this.#setConnected(false);
    await this.#nats.close();
  }

  async #watchStatus(): Promise<void> {
    for await (const { type, data } of this.#nats.status()) {
      if (this.closed) return;
      if (type === Events.Disconnect && this.connected) {
        this.logger.warn({ server: data }, "Lost the connection to NATS; reconnecting");
        this.#setConnected(false);
      } else if (type === Events.Reconnect) {
        this.logger.info({ server: data }, "Reconnected to NATS");
        this.#setConnected(true);
      } else if (type === Events.Error) {
        this.logger.error({ reason: data }, "NATS reported an error");
      }
    }
  }

  #setConnected(connected: boolean): void {
    this.connected = connected;
    if (!connected) this.#giveUp(Infinity);
    for (const watcher of [...this.#watchers]) watcher(connected);
  }

  #giveUp(sentBefore: number): void {
    for (const [id, { onReply, tick }] of this.#awaited) {
      if (tick >= sentBefore) return;
      this.#awaited.delete(id);
      onReply(undefined);
    }
  }
}
