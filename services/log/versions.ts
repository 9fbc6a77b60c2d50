import { LRUCache } from "lru-cache";
import { VersionNotFound } from "../../core/errors.js";
import { sha256, VERSION_HASH } from "../../core/ids.js";
import { MIB } from "../../core/limits.js";
import type { GetVersionRequest, GetVersionResponse, PutVersionRequest } from "../../gen/runnel/internal/v1/log.js";
import { getChunks, putChunks } from "../../platform/chunks.js";
import type { Storage } from "../../platform/storage/storage.js";
import { tenantKey } from "../../platform/storage/tenant-key.js";

const EVERYONE = "all";
const ownerOf = (tenant: string): string => (tenant ? tenantKey(tenant) : EVERYONE);
const aliasKey = (owner: string, alias: string): string => `alias.${owner}.${sha256(alias)}`;

/** Only the Versions of all tenants are cached: aliases change, and a tenant's own Versions go when it is erased. */
export class Versions {
  readonly #cache = new LRUCache<string, string>({ maxSize: 64 * MIB, sizeCalculation: (json) => json.length + 256 });

  constructor(private readonly storage: Storage) {}

  async put({ tenant, hash, specJson, alias }: PutVersionRequest): Promise<void> {
    const owner = ownerOf(tenant);
    const key = `version.${owner}.${hash}`;
    if (!this.#cache.has(key)) await putChunks(this.storage, key, Buffer.from(specJson));
    this.#keep(key, specJson);
    if (alias) await this.storage.put(aliasKey(owner, alias), Buffer.from(hash));
  }

  async get({ tenant, version }: GetVersionRequest): Promise<GetVersionResponse> {
    const owners = [ownerOf(tenant), EVERYONE];
    const hash = VERSION_HASH.test(version) ? version : await this.#resolve(owners, version);
    const keys = owners.map((owner) => `version.${owner}.${hash}`);
    for (const key of keys) {
      const specJson = this.#cache.get(key);
      if (specJson) return { hash, specJson };
    }
    for (const key of keys) {
      const specJson = (await getChunks(this.storage, key))?.toString();
      if (!specJson) continue;
      this.#keep(key, specJson);
      return { hash, specJson };
    }
    throw new VersionNotFound(`No Version ${hash} has been published for this tenant.`);
  }

  #keep(key: string, specJson: string): void {
    if (key.startsWith(`version.${EVERYONE}.`)) this.#cache.set(key, specJson);
  }

  async #resolve(owners: string[], alias: string): Promise<string> {
    const [own, shared] = await Promise.all(owners.map((owner) => this.storage.get(aliasKey(owner, alias))));
    const hash = own ?? shared;
    if (!hash) throw new VersionNotFound(`No Version has been published with the alias ${JSON.stringify(alias)}.`);
    return Buffer.from(hash).toString();
  }
}
