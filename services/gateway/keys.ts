import { randomBytes } from "node:crypto";
import { LRUCache } from "lru-cache";
import { sha256 } from "../../core/ids.js";
import { isoTime } from "../../core/views/time.js";
import { Key, type Permission } from "../../gen/runnel/v1/runnel.js";
import type { Storage } from "../../platform/storage/storage.js";

const PREFIX = "rnk_";
/** How long another gateway may go on accepting a key that has been revoked. */
const TRUST_MS = 1000;
const READS_AT_ONCE = 64;

export const newKeySecret = (): string => PREFIX + randomBytes(32).toString("base64url");

/** A key is known only by this hash of its secret, which is too random to be guessed from it. */
export const keyIdOf = (secret: string): string => sha256(secret).slice(0, 32);

/** The keys made through the API. */
export class Keys {
  readonly #cache: LRUCache<string, { key: Key | undefined }>;

  constructor(private readonly storage: Storage) {
    this.#cache = new LRUCache({
      max: 10_000,
      ttl: TRUST_MS,
      ttlResolution: 0,
      ignoreFetchAbort: true,
      fetchMethod: async (id) => ({ key: await this.read(id) }),
    });
  }

  async create(
    name: string,
    tenant: string | undefined,
    permissions: Permission[],
  ): Promise<{ key: Key; secret: string }> {
    const secret = newKeySecret();
    const key = Key.create({ id: keyIdOf(secret), name, tenant, permissions, createTime: isoTime(Date.now()) });
    await this.#write(key);
    return { key, secret };
  }

  /** The key, unless it is unknown or was revoked over a second ago. */
  async valid(id: string): Promise<Key | undefined> {
    const { key } = await this.#cache.forceFetch(id);
    return key?.revokeTime ? undefined : key;
  }

  async read(id: string): Promise<Key | undefined> {
    const data = /^[0-9a-f]{32}$/.test(id) ? await this.storage.get(`key.${id}`) : undefined;
    return data && Key.decode(data);
  }

  async list(): Promise<Key[]> {
    const ids = (await this.storage.keys("key")).map((name) => name.slice("key.".length));
    const keys: Key[] = [];
    while (ids.length > 0) {
      for (const key of await Promise.all(ids.splice(0, READS_AT_ONCE).map((id) => this.read(id))))
        if (key) keys.push(key);
    }
    return keys.sort((a, b) => `${a.createTime}${a.id}`.localeCompare(`${b.createTime}${b.id}`));
  }

  async revoke(key: Key): Promise<void> {
    if (!key.revokeTime) await this.#write({ ...key, revokeTime: isoTime(Date.now()) });
  }

  async #write(key: Key): Promise<void> {
    await this.storage.put(`key.${key.id}`, Key.encode(key).finish());
    this.#cache.set(key.id, { key });
  }
}
