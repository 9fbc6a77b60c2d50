import { LRUCache } from "lru-cache";
import type { Version } from "../../core/admission.js";
import { MIB, VERSION_TRUST_MS } from "../../core/limits.js";
import type { Spec } from "../../core/spec/types.js";
import type { LogService } from "../../platform/rpc/services.js";

interface Entry {
  version: Version;
  trustedUntilMs: number;
  /** Shared by all who find that the trust has run out. */
  checking: Promise<Version> | undefined;
}

/** A Version never changes, but it goes when its tenant is erased. An alias is looked up each time. */
export class VersionCache {
  readonly #entries = new LRUCache<string, Entry>({ maxSize: 64 * MIB });

  constructor(private readonly log: LogService) {}

  get(tenant: string, name: string): Version | Promise<Version> {
    const entry = this.#entries.get(`${name}/${tenant}`);
    if (!entry) return this.#read(tenant, name);
    if (performance.now() < entry.trustedUntilMs) return entry.version;
    return (entry.checking ??= this.#read(tenant, name).finally(() => (entry.checking = undefined)));
  }

  async #read(tenant: string, name: string): Promise<Version> {
    const trustedUntilMs = performance.now() + VERSION_TRUST_MS;
    const { hash, specJson } = await this.log.getVersion({ tenant, version: name });
    const key = `${hash}/${tenant}`;
    const version = this.#entries.get(key)?.version ?? { hash, spec: JSON.parse(specJson) as Spec };
    this.#entries.set(key, { version, trustedUntilMs, checking: undefined }, { size: specJson.length + 1024 });
    return version;
  }
}
