import { ConfigError } from "../../core/errors.js";
import { ask, refusal, retrying } from "../storage/jetstream/api.js";
import { Connection, type Message } from "../storage/jetstream/connection.js";
import type { JetStreamOptions } from "../storage/jetstream/index.js";
import { Monitor } from "../storage/jetstream/monitor.js";
import { parseServers } from "../storage/jetstream/server-url.js";
import { recordsStream, tenantFilter } from "../storage/jetstream/subjects.js";
import { Issuer } from "./issuer.js";
import { userClaims } from "./login.js";

const LOGINS = "$SYS.REQ.USER.AUTH";
const CONSUMER_NOT_FOUND = 10014;

export interface BrokerOptions extends Pick<
  JetStreamOptions,
  "url" | "token" | "logger" | "caFile" | "acceptCleartext"
> {
  issuerSeed: string;
  streams: number;
}

export interface ConsumerOptions {
  consumer: string;
  /** Unset for every tenant. */
  tenant: string | undefined;
  onlyNew: boolean;
  inFlight: number;
  ackSeconds: number;
}

/** Gives the consumer that a login may read, if it is right. */
export type Admit = (user: string, password: string) => Promise<string | undefined>;

interface LoginRequest {
  user_nkey: string;
  server_id: { id: string };
  connect_opts?: { user?: string; pass?: string };
}

/** NATS as subscribers meet it: their durable consumers, one on each stream, and their logins. */
export class Broker {
  static async open(options: BrokerOptions): Promise<Broker> {
    const { url, token, logger, issuerSeed, streams } = options;
    const issuer = new Issuer(issuerSeed);
    const { hosts, tls } = parseServers(url);
    return new Broker(
      await Connection.open(url, token, new Monitor([]), logger, options),
      issuer,
      hosts.map((host) => `${tls ? "tls" : "nats"}://${host}`).join(),
      Array.from({ length: streams }, (_, index) => recordsStream(index)),
    );
  }

  private constructor(
    private readonly connection: Connection,
    private readonly issuer: Issuer,
    /** With no login in it. */
    readonly url: string,
    readonly streams: string[],
  ) {}

  async add({ consumer, tenant, onlyNew, inFlight, ackSeconds }: ConsumerOptions): Promise<void> {
    const config = {
      durable_name: consumer,
      filter_subject: tenant === undefined ? "runnel.records.>" : tenantFilter(tenant),
      deliver_policy: onlyNew ? "new" : "all",
      ack_policy: "explicit",
      ack_wait: Math.ceil(ackSeconds * 1e9),
      max_ack_pending: inFlight,
    };
    await this.#onEachStream((stream) => [
      `CONSUMER.DURABLE.CREATE.${stream}.${consumer}`,
      { stream_name: stream, config },
    ]);
  }

  async remove(consumer: string): Promise<void> {
    await this.#onEachStream((stream) => [`CONSUMER.DELETE.${stream}.${consumer}`]);
  }

  /** How many Commits it has yet to acknowledge. */
  async backlogOf(consumer: string): Promise<number> {
    type Info = { num_pending?: number; num_ack_pending?: number };
    const infos = await this.#onEachStream<Info>((stream) => [`CONSUMER.INFO.${stream}.${consumer}`]);
    return infos.reduce((sum, info) => sum + (info?.num_pending ?? 0) + (info?.num_ack_pending ?? 0), 0);
  }

  /** NATS asks about each login but Runnel's own. Every gateway answers, and the first answer counts. */
  answerLogins(admit: Admit): void {
    this.connection.subscribe(LOGINS, (message) => {
      this.#answer(message, admit).catch((error: unknown) =>
        this.connection.logger.warn({ err: error }, "a subscriber's login could not be checked"),
      );
    });
  }

  close(): Promise<void> {
    return this.connection.close();
  }

  async #answer({ data, reply = "" }: Message, admit: Admit): Promise<void> {
    const [, claims = ""] = Buffer.from(data).toString().split(".");
    const request = (JSON.parse(Buffer.from(claims, "base64url").toString()) as { nats: LoginRequest }).nats;
    const { user_nkey: userKey, server_id: server, connect_opts: { user = "", pass = "" } = {} } = request;
    const consumer = await admit(user, pass);
    const verdict = consumer
      ? { jwt: this.issuer.jwt(userClaims(userKey, user, consumer, this.streams)) }
      : { error: "not a subscriber's login" };
    const nats = { type: "authorization_response", version: 2, ...verdict };
    this.connection.publish(reply, this.issuer.jwt({ sub: userKey, aud: server.id, nats }));
  }

  #onEachStream<Body>(callOf: (stream: string) => [string, object?]): Promise<(Body | undefined)[]> {
    const { connection } = this;
    const once = async (stream: string) => {
      const answer = await ask<Body>(connection, ...callOf(stream));
      if (!answer.error) return answer;
      if (answer.error.err_code === CONSUMER_NOT_FOUND) return undefined;
      if (answer.error.code >= 500) throw refusal(answer.error);
      throw new ConfigError(`JetStream refused a subscriber's consumer: ${answer.error.description}.`);
    };
    return Promise.all(this.streams.map((stream) => retrying(connection, () => once(stream))));
  }
}
