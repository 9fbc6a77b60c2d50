import assert from "node:assert";
import { AccessDenied, CorruptLog, InvalidArgument } from "../../core/errors.js";
import { Remains } from "../../core/remains.js";
import type * as proto from "../../gen/runnel/internal/v1/log.js";
import type { Blobs } from "../../platform/blobs/blobs.js";
import { newCommitId } from "../../platform/commit-id.js";
import type { Storage, StoredCommit } from "../../platform/storage/storage.js";
import { tenantKey } from "../../platform/storage/tenant-key.js";
import type { Memories } from "./memories.js";

/** What the storage keeps under `<kind>.<tenantKey>`, besides blobs. An alias goes before the Version that it names. */
const OF_A_TENANT = ["alias", "version", "memory", "mcp"];

/** The steps of an erasure, each safe to repeat. None uses the cache of folded Runs, so each works on a corrupt log. */
export class Erasure {
  constructor(
    private readonly storage: Storage,
    private readonly blobs: Blobs,
    private readonly memories: Memories,
  ) {}

  async inspect({ runId, tenant }: proto.InspectRequest): Promise<proto.InspectResponse> {
    const { remains, last } = await this.#read(runId);
    return {
      found: last !== undefined,
      tenant: last ? await this.#ownerOf(remains, tenant) : tenant,
      live: remains.isLive,
      corrupt: remains.corrupt,
      threadId: remains.threadId,
      rootRunId: remains.rootId,
      childRunIds: [...remains.children],
    };
  }

  /** A Run that has no log gets a tombstone too, since its admission may be on its way. */
  async erase({ runId, tenant }: proto.EraseRequest): Promise<proto.EraseResponse> {
    const address = { tenant, runId };
    for (let tried = -1; ;) {
      const { remains, last } = await this.#read(runId);
      if (last) await this.#ownerOf(remains, tenant);
      if (remains.isLive) return { live: true, erased: false };
      const after = last?.position ?? 0;
      if (after === tried) throw new CorruptLog(`The log of Run ${runId} lies under another tenant than it names.`);
      tried = after;
      const position = remains.tombstone
        ? after
        : await this.storage.append(address, after, remains.encodeTombstone(tenant, newCommitId(), Date.now()));
      if (position === undefined) continue;
      // Before the purge, since only the log names the principal whose memory it is.
      if (remains.corrupt) await this.memories.removeOfRun(tenant, undefined, runId);
      else if (remains.scope) await this.memories.removeOfRun(tenant, remains.scope.principal, runId);
      await this.storage.purge(address, position);
      await this.blobs.remove(tenant, runId);
      return { live: false, erased: !remains.tombstone };
    }
  }

  async eraseTenant({ tenant }: proto.EraseTenantRequest): Promise<proto.EraseTenantResponse> {
    assert(tenant, "a tenant is needed");
    for (const kind of OF_A_TENANT) await this.storage.remove(`${kind}.${tenantKey(tenant)}`);
    // An admission that was never stored may have left one.
    await this.blobs.remove(tenant);
    return {};
  }

  async expire({ runId, erasedBeforeMs }: proto.ExpireRequest): Promise<proto.ExpireResponse> {
    const { remains, last } = await this.#read(runId);
    const { tombstone } = remains;
    if (!last || !tombstone) return { gone: true };
    // A reader knows that it has caught up by reaching a stream's last position, so that message must stay.
    const isLast = (await this.storage.heads())[last.stream] === last.position;
    if (isLast || tombstone.timeMs >= erasedBeforeMs) return { gone: false };
    await this.blobs.remove(tombstone.tenant, runId);
    await this.storage.purge({ tenant: tombstone.tenant, runId }, last.position + 1);
    return { gone: true };
  }

  async #read(runId: string): Promise<{ remains: Remains; last: StoredCommit | undefined }> {
    const remains = new Remains(runId);
    let last: StoredCommit | undefined;
    for (let more = true; more;) {
      const page = await this.storage.read(runId, last?.position ?? 0);
      for (const { data } of page.commits) remains.add(data);
      last = page.commits.at(-1) ?? last;
      more = page.more;
    }
    return { remains, last };
  }

  /** `asked` is empty for a caller that reaches every tenant. A corrupt log's word is not taken. */
  async #ownerOf({ runId, corrupt, tombstone, scope }: Remains, asked: string): Promise<string> {
    const named = tombstone?.tenant ?? scope?.tenant ?? "";
    const tenant = asked || named;
    if (corrupt && !tombstone ? (await this.storage.runs(tenant)).includes(runId) : tenant === named) return tenant;
    if (asked) throw new AccessDenied(`Run ${runId} belongs to another tenant.`);
    throw new InvalidArgument(`The log of Run ${runId} is too damaged to name its tenant. Name that in the Scope.`);
  }
}
