import { randomBytes } from "node:crypto";
import { InvalidArgument, LimitExceeded } from "../../core/errors.js";
import { sha256 } from "../../core/ids.js";
import { isoTime } from "../../core/views/time.js";
import type { Subscriber, SubscriberCredentials } from "../../gen/runnel/v1/runnel.js";
import type { Storage } from "../../platform/storage/storage.js";
import type { Broker, ConsumerOptions } from "../../platform/subscribers/broker.js";
import { inboxOf } from "../../platform/subscribers/login.js";

/** A stream takes 1,000 consumers, and Runnel's own processes must always find room among them. */
const SUBSCRIBERS_MAX = 500;
const TENANT_SUBSCRIBERS_MAX = 10;

export interface Stored extends Omit<Subscriber, "backlog"> {
  /** Random, so that nobody can name another's, and so that a login that outlives its subscriber reaches nothing. */
  consumer: string;
  passwordHash: string;
}

const keyOf = (id: string): string => `subscriber.${id}`;

/** Programs that read Commits straight from NATS. */
export class Subscribers {
  constructor(
    private readonly storage: Storage,
    private readonly broker: Broker,
  ) {
    broker.answerLogins(async (id, password) => {
      const stored = await this.read(id);
      return stored?.passwordHash === sha256(password) ? stored.consumer : undefined;
    });
  }

  async create(
    name: string,
    options: Omit<ConsumerOptions, "consumer">,
  ): Promise<{ subscriber: Subscriber; credentials: SubscriberCredentials }> {
    const { tenant, inFlight, ackSeconds } = options;
    const id = sha256(JSON.stringify([tenant, name])).slice(0, 32);
    const consumer = `subscriber-${randomBytes(16).toString("hex")}`;
    const password = `rns_${randomBytes(32).toString("base64url")}`;
    const createTime = isoTime(Date.now());
    const stored: Stored = {
      id,
      name,
      tenant,
      inFlight,
      ackSeconds,
      createTime,
      consumer,
      passwordHash: sha256(password),
    };
    const bytes = Buffer.from(JSON.stringify(stored));
    // The entry comes first and goes last, so that a crash leaves no consumer that `remove` cannot find.
    if (!bytes.equals(await this.storage.create(`${keyOf(id)}.login`, bytes)))
      throw new InvalidArgument(`There is already a subscriber named ${JSON.stringify(name)}.`);
    try {
      await this.#checkCount(tenant);
      await this.broker.add({ ...options, consumer });
    } catch (error) {
      await this.remove(stored).catch(() => undefined);
      throw error;
    }
    const { url, streams } = this.broker;
    const credentials = { url, user: id, password, inboxPrefix: inboxOf(consumer), consumer, streams };
    return { subscriber: await this.viewOf(stored), credentials };
  }

  async read(id: string): Promise<Stored | undefined> {
    const data = /^[0-9a-f]{32}$/.test(id) ? await this.storage.get(`${keyOf(id)}.login`) : undefined;
    return data && (JSON.parse(Buffer.from(data).toString()) as Stored);
  }

  async list(): Promise<Stored[]> {
    const ids = (await this.storage.keys("subscriber")).map((key) => key.split(".")[1] ?? "");
    const all = (await Promise.all(ids.map((id) => this.read(id)))).flatMap((stored) => stored ?? []);
    return all.sort((a, b) => `${a.createTime}${a.id}`.localeCompare(`${b.createTime}${b.id}`));
  }

  async viewOf({ consumer, passwordHash: _, ...subscriber }: Stored): Promise<Subscriber> {
    return { ...subscriber, backlog: await this.broker.backlogOf(consumer) };
  }

  async remove({ id, consumer }: Stored): Promise<void> {
    await this.broker.remove(consumer);
    await this.storage.remove(keyOf(id));
  }

  /** Counted once the new one is stored, so that calls which race cannot pass the limit together. */
  async #checkCount(tenant: string | undefined): Promise<void> {
    const all = await this.list();
    const own = tenant ? all.filter((stored) => stored.tenant === tenant) : [];
    if (all.length <= SUBSCRIBERS_MAX && own.length <= TENANT_SUBSCRIBERS_MAX) return;
    const message = `There can be ${SUBSCRIBERS_MAX} subscribers, and ${TENANT_SUBSCRIBERS_MAX} of one tenant.`;
    throw new LimitExceeded(message, { limit: "subscribers" });
  }
}
