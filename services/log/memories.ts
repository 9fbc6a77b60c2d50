import { LRUCache } from "lru-cache";
import { InvalidArgument } from "../../core/errors.js";
import { sha256 } from "../../core/ids.js";
import { MIB } from "../../core/limits.js";
import { Fact } from "../../gen/runnel/internal/v1/log.js";
import type { Scope } from "../../gen/runnel/v1/record.js";
import type { Storage } from "../../platform/storage/storage.js";
import { tenantKey } from "../../platform/storage/tenant-key.js";

type Owner = Pick<Scope, "tenant" | "principal">;

const tenantMemoryKey = (tenant: string): string => `memory.${tenantKey(tenant)}`;
const ownerKey = ({ tenant, principal }: Owner): string =>
  `${tenantMemoryKey(tenant)}.${sha256(principal).slice(0, 32)}`;
/** The facts that one Run wrote lie under it, so that they go when it is erased. */
const runMemoryKey = (owner: Owner, runId: string): string => `${ownerKey(owner)}.${runId}`;

const timeIn = (key: string): number => Number(key.slice(key.lastIndexOf(".") + 1));

/** Each fact has a key of its own, `…<run>.<id>.<time>`, so Runs that remember at once lose nothing. */
export class Memories {
  /** A key's value never changes, and only the keys that are stored now are looked up. */
  readonly #cache = new LRUCache<string, Fact>({ maxSize: 16 * MIB, sizeCalculation: ({ text }) => text.length + 256 });

  constructor(private readonly storage: Storage) {}

  async list(owner: Owner): Promise<Fact[]> {
    const keys = (await this.storage.keys(ownerKey(owner))).sort((a, b) => timeIn(a) - timeIn(b) || (a < b ? -1 : 1));
    const facts = await Promise.all(keys.map(async (key) => this.#cache.get(key) ?? this.#read(key)));
    // A write that was repeated may be there twice.
    return [...new Map(facts.flatMap((fact) => (fact ? [[fact.id, fact]] : []))).values()];
  }

  async add(owner: Owner, runId: string, fact: Fact): Promise<void> {
    if (!/^[\w-]{1,64}$/.test(fact.id)) throw new InvalidArgument("A fact's id is malformed.");
    await this.storage.create(`${runMemoryKey(owner, runId)}.${fact.id}.${Date.now()}`, Fact.encode(fact).finish());
  }

  async remove(owner: Owner, id: string): Promise<void> {
    for (const key of await this.storage.keys(ownerKey(owner)))
      if (key.split(".").at(-2) === id) await this.storage.remove(key.slice(0, key.lastIndexOf(".")));
  }

  /** Without the principal, the tenant's keys are searched. */
  async removeOfRun(tenant: string, principal: string | undefined, runId: string): Promise<void> {
    if (principal !== undefined) return this.storage.remove(runMemoryKey({ tenant, principal }, runId));
    const key = (await this.storage.keys(tenantMemoryKey(tenant))).find((found) => found.includes(`.${runId}.`));
    if (key) await this.storage.remove(key.slice(0, key.indexOf(runId)) + runId);
  }

  async #read(key: string): Promise<Fact | undefined> {
    const data = await this.storage.get(key);
    const fact = data && Fact.decode(data);
    if (fact) this.#cache.set(key, fact);
    return fact;
  }
}
