import assert from "node:assert";
import { LRUCache } from "lru-cache";
import { decodeHead, encodeCommit, mayAppend } from "../../core/commit.js";
import { encodeMessage } from "../../core/encode.js";
import { CorruptLog, LimitExceeded, RunErased } from "../../core/errors.js";
import { RUN_BYTES_MAX, RUN_TOO_LARGE } from "../../core/limits.js";
import { admitOf, decide, runNotFound } from "../../core/run/decide.js";
import { evolve } from "../../core/run/evolve.js";
import { standingOf } from "../../core/run/standing.js";
import type { RunState } from "../../core/run/state.js";
import * as proto from "../../gen/runnel/internal/v1/log.js";
import type { Record, Scope } from "../../gen/runnel/v1/record.js";
import { Blobs } from "../../platform/blobs/blobs.js";
import { newCommitId } from "../../platform/commit-id.js";
import { Grants } from "../../platform/grants.js";
import type { LogService } from "../../platform/rpc/services.js";
import type { Storage } from "../../platform/storage/storage.js";
import { Erasure } from "./erasure.js";
import { FoldedRun } from "./folded-run.js";
import { Memories } from "./memories.js";
import { Versions } from "./versions.js";

/** Several times what a deployment's executors hold at once. A miss costs one read of the Run's log. */
const RUNS_CACHED = 10_000;
/** Far less than a tombstone lasts. Once that has expired, nothing would tell a cached Run that it was erased. */
const CACHED_MS = 60 * 60 * 1000;

/** Any replica may serve any Run: JetStream's conditional append decides, and the cache only saves reads. */
export class Log implements LogService {
  /** Told of each Commit that this replica has stored. */
  onStored: ((records: readonly Record[], appendMs: number) => void) | undefined;
  readonly #runs = new LRUCache<string, FoldedRun>({ max: RUNS_CACHED, ttl: CACHED_MS, ttlResolution: 0 });
  readonly #writes = new Map<string, Promise<unknown>>();
  readonly #storage: Storage;
  readonly #versions: Versions;
  readonly #grants: Grants;
  readonly #memories: Memories;
  readonly #blobs: Blobs;
  readonly #erasure: Erasure;

  constructor(storage: Storage, blobs = new Blobs(storage)) {
    this.#blobs = blobs;
    this.#storage = storage;
    this.#memories = new Memories(storage);
    this.#grants = new Grants(storage);
    this.#versions = new Versions(storage);
    this.#erasure = new Erasure(storage, blobs, this.#memories);
  }

  command({ runId, reach, command }: proto.CommandRequest): Promise<proto.CommandResponse> {
    assert(command, "a command is needed");
    return this.#inTurn(runId, async () => {
      const run = this.#run(runId);
      // An admission is tried blind: the append itself finds out whether the Run exists.
      let fresh = !run.state && !admitOf(command);
      if (fresh) await this.#refresh(run, reach);
      for (;;) {
        run.check(reach);
        const { records, state, refusal, entry = 0 } = decide(runId, run.state, command, Date.now());
        const keeps = records.some(({ body }) => body?.$case === "messageQueued" || body?.$case === "eventReceived");
        if (keeps && run.bytes > RUN_BYTES_MAX) throw new LimitExceeded(RUN_TOO_LARGE, { limit: "runBytes" });
        const stored = state !== undefined && records.length > 0;
        // An answer that stores nothing is not checked by JetStream, so it must come from the head.
        if (stored ? await this.#store(run, state, newCommitId(), 0, records) : fresh) {
          if (refusal) throw refusal;
          return { stored, entry, standing: state && standingOf(state) };
        }
        await this.#refresh(run, reach);
        fresh = true;
      }
    });
  }

  append({ runId, commitId, attempt, records }: proto.AppendRequest): Promise<proto.AppendResponse> {
    assert(records[0], "an append needs a Record");
    const after = records[0].seq - 1;
    return this.#inTurn(runId, async () => {
      const run = this.#run(runId);
      if ((run.state?.headSeq ?? -1) < after) await this.#refresh(run, undefined);
      if (!run.state) throw runNotFound(runId);
      if (run.state.headSeq === after && mayAppend(run.state, attempt, records)) {
        const state = records.reduce(evolve, run.state);
        if (await this.#store(run, state, commitId, attempt, records)) return { stored: true, behind: false };
      }
      // What follows may be this very Commit, from a try whose answer was lost.
      const { commits, more } = await this.read({ runId, reach: undefined, after });
      const stored = commits[0] !== undefined && Buffer.compare(decodeHead(runId, commits[0]).id, commitId) === 0;
      return { stored, behind: !stored || more || commits.length > 1 };
    });
  }

  async read({ runId, reach, after }: proto.ReadRequest): Promise<proto.ReadResponse> {
    const run = this.#run(runId);
    for (let from = run.positionAt(after); ;) {
      const page = await this.#storage.read(runId, from);
      run.fold(page.commits, reach);
      if (!run.state) throw runNotFound(runId);
      this.#runs.set(runId, run);
      from = page.commits.at(-1)?.position ?? from;
      const seen = run.positionAt(after);
      const commits = page.commits.filter(({ position }) => position > seen).map(({ data }) => data);
      const more = page.more || run.position > from;
      if (commits.length > 0 || !more) return { commits, more, settled: run.state.settlement !== undefined };
    }
  }

  async state({ runId, reach }: proto.StateRequest): Promise<proto.StateResponse> {
    return { stateJson: JSON.stringify(await this.#head(runId, reach)) };
  }

  async readBlob({ runId, reach, hash }: proto.ReadBlobRequest): Promise<proto.ReadBlobResponse> {
    const { tenant } = (await this.#head(runId, reach)).scope;
    try {
      return { data: await this.#blobs.get({ tenant, runId }, hash) };
    } catch (error) {
      // It may have been erased just now.
      if (error instanceof CorruptLog) await this.#head(runId, reach);
      throw error;
    }
  }

  async putVersion(request: proto.PutVersionRequest): Promise<proto.PutVersionResponse> {
    await this.#versions.put(request);
    return {};
  }

  getVersion(request: proto.GetVersionRequest): Promise<proto.GetVersionResponse> {
    return this.#versions.get(request);
  }

  async readGrant({ id, waiter }: proto.ReadGrantRequest): Promise<proto.ReadGrantResponse> {
    assert(id, "a grant's id is needed");
    if (waiter) await this.#grants.addWaiter(id, waiter.state, waiter);
    return this.#grants.read(id);
  }

  async lockGrant({ id, holder }: proto.LockGrantRequest): Promise<proto.LockGrantResponse> {
    assert(id, "a grant's id is needed");
    return { locked: await this.#grants.lock(id, holder) };
  }

  async writeGrant({ id, holder, json }: proto.WriteGrantRequest): Promise<proto.WriteGrantResponse> {
    assert(id, "a grant's id is needed");
    await this.#grants.write(id, holder, json);
    return {};
  }

  sendDeltas({ runId, deltas }: proto.SendDeltasRequest): Promise<proto.SendDeltasResponse> {
    if (deltas) this.#storage.sendDeltas(runId, encodeMessage(proto.Deltas, deltas));
    return Promise.resolve({});
  }

  async recall({ runId }: proto.RecallRequest): Promise<proto.RecallResponse> {
    return { facts: await this.#memories.list((await this.#head(runId, undefined)).scope) };
  }

  async remember({ runId, fact }: proto.RememberRequest): Promise<proto.RememberResponse> {
    assert(fact, "a fact is needed");
    const { scope } = await this.#head(runId, undefined);
    await this.#writeBeside(this.#run(runId), scope, () => this.#memories.add(scope, runId, fact));
    return {};
  }

  async forget({ runId, id }: proto.ForgetRequest): Promise<proto.ForgetResponse> {
    await this.#memories.remove((await this.#head(runId, undefined)).scope, id);
    return {};
  }

  inspect(request: proto.InspectRequest): Promise<proto.InspectResponse> {
    return this.#erasure.inspect(request);
  }

  erase(request: proto.EraseRequest): Promise<proto.EraseResponse> {
    return this.#erasure.erase(request).finally(() => this.#runs.delete(request.runId));
  }

  eraseTenant(request: proto.EraseTenantRequest): Promise<proto.EraseTenantResponse> {
    return this.#erasure.eraseTenant(request);
  }

  expire(request: proto.ExpireRequest): Promise<proto.ExpireResponse> {
    return this.#erasure.expire(request);
  }

  #run(runId: string): FoldedRun {
    return this.#runs.get(runId) ?? new FoldedRun(runId);
  }

  async #head(runId: string, reach: proto.Reach | undefined): Promise<RunState> {
    const run = this.#run(runId);
    await this.#refresh(run, reach);
    if (!run.state) throw runNotFound(runId);
    return run.state;
  }

  async #refresh(run: FoldedRun, reach: proto.Reach | undefined): Promise<void> {
    for (let more = true; more;) {
      const page = await this.#storage.read(run.runId, run.position);
      run.fold(page.commits, reach);
      more = page.more;
    }
    if (run.state) this.#runs.set(run.runId, run);
  }

  /** Must be called in the same tick as the state was read. False if another Commit got in first. */
  async #store(run: FoldedRun, state: RunState, id: Uint8Array, attempt: number, records: Record[]): Promise<boolean> {
    const address = { tenant: state.scope.tenant, runId: run.runId };
    const after = run.position;
    const { data, blobs } = encodeCommit(state, id, attempt, records);
    for (const blob of blobs) await this.#writeBeside(run, state.scope, () => this.#blobs.put(address, blob));
    const sentMs = this.onStored ? performance.now() : 0;
    const position = await this.#storage.append(address, after, data);
    if (position === undefined) return false;
    this.onStored?.(records, performance.now() - sentMs);
    run.advance(
      state,
      position,
      blobs.reduce((sum, blob) => sum + blob.data.length, data.length),
    );
    this.#runs.set(run.runId, run);
    return true;
  }

  /** No condition fences what lies beside a log. So a write that an erasure has overtaken is taken back. */
  async #writeBeside(run: FoldedRun, { tenant, principal }: Scope, write: () => Promise<void>): Promise<void> {
    try {
      await this.#refresh(run, undefined);
      await write().finally(() => this.#refresh(run, undefined));
    } catch (error) {
      if (error instanceof RunErased) {
        await this.#memories.removeOfRun(tenant, principal, run.runId);
        await this.#blobs.remove(tenant, run.runId);
      }
      throw error;
    }
  }

  /** One write in flight per Run, since the next needs its position. */
  async #inTurn<Result>(runId: string, write: () => Promise<Result>): Promise<Result> {
    const turn = this.#writes.get(runId)?.then(write, write) ?? write();
    this.#writes.set(runId, turn);
    try {
      return await turn;
    } finally {
      if (this.#writes.get(runId) === turn) this.#writes.delete(runId);
    }
  }
}
