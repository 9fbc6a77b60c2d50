import {
  Commit,
  type Record,
  type RunAdmitted,
  type RunErased,
  type Scope,
  Standing,
} from "../gen/runnel/v1/record.js";
import { decodeCommit, FORMAT, foldCommit } from "./commit.js";
import { noSpending, spend } from "./cost.js";
import { encodeMessage } from "./encode.js";
import { CorruptLog, RunErased as Erased } from "./errors.js";
import { RUN_ID } from "./ids.js";
import type { RunState } from "./run/state.js";

export interface Tombstone {
  tenant: string;
  timeMs: number;
  kept: RunErased;
}

function looseCommit(data: Uint8Array): Commit | undefined {
  try {
    return Commit.decode(data);
  } catch {
    return undefined;
  }
}

export function tombstoneIn(data: Uint8Array): Tombstone | undefined {
  const { standing, scope, records: [record] = [] } = looseCommit(data) ?? {};
  if (!standing?.erased || !scope || record?.body?.$case !== "runErased") return undefined;
  return { tenant: scope.tenant, timeMs: record.timeMs, kept: record.body.value };
}

/** As much as a column of the read models holds. */
export const isStorableCost = (cost: string): boolean => /^\d{1,30}(\.\d{1,18})?$/.test(cost);

const idOrNone = (id = ""): string => (RUN_ID.test(id) ? id : "");
const nameOrNone = (name = ""): string => (name.includes("\0") ? "" : name);

/** What erasing a Run must know of it. Unlike the fold, it takes what it can from a corrupt log. */
export class Remains {
  /** Set while the last Commit is one. */
  tombstone: Tombstone | undefined;
  scope: Scope | undefined;
  corrupt = false;
  readonly children = new Set<string>();
  #state: RunState | undefined;
  #admission: (RunAdmitted & { timeMs: number }) | undefined;
  #terminalState: RunErased["terminalState"] = "failed";
  #spending = noSpending();
  #headSeq = 0;

  constructor(readonly runId: string) {}

  /** Nothing can make a corrupt log go on. */
  get isLive(): boolean {
    return !this.tombstone && !this.corrupt && this.#state !== undefined && !this.#state.settlement;
  }

  get threadId(): string {
    return idOrNone(this.tombstone?.kept.threadId ?? this.#admission?.threadId) || this.runId;
  }

  /** Empty for a root. */
  get rootId(): string {
    return idOrNone(this.#admission?.lineage[0]);
  }

  /** Throws `NewerFormat`, as such a Commit may name children or costs in ways that are not known here. */
  add(data: Uint8Array): void {
    this.tombstone = undefined;
    try {
      const commit = decodeCommit(this.runId, data);
      this.#note(commit);
      if (!this.corrupt) this.#state = foldCommit(this.#state, commit);
    } catch (error) {
      if (!(error instanceof CorruptLog || error instanceof Erased)) throw error;
      this.tombstone = error instanceof Erased ? tombstoneIn(data) : undefined;
      this.corrupt ||= !this.tombstone;
    }
  }

  /** The principal and the labels go too: they often name a person. */
  encodeTombstone(tenant: string, id: Uint8Array, timeMs: number): Uint8Array {
    const admission = this.#admission;
    const value: RunErased = {
      spending: this.#spending,
      admitTimeMs: admission?.timeMs ?? timeMs,
      versionHash: nameOrNone(admission?.versionHash),
      specName: nameOrNone(admission?.specName),
      threadId: idOrNone(admission?.threadId),
      parentRunId: idOrNone(admission?.lineage.at(-1)),
      terminalState: this.#terminalState,
    };
    const seq = Math.min(this.#headSeq + 1, 2 ** 32 - 1);
    return encodeMessage(Commit, {
      format: FORMAT,
      id,
      runId: this.runId,
      scope: { tenant, principal: "", labels: {} },
      attempt: 0,
      standing: Standing.create({ headSeq: seq, lifecycle: "settled", erased: true }),
      records: [{ seq, timeMs, scope: undefined, blob: undefined, body: { $case: "runErased", value } }],
    });
  }

  #note({ scope, records }: { scope: Scope; records: Record[] }): void {
    this.scope ??= scope;
    for (const { seq, timeMs, body } of records) {
      this.#headSeq = Math.max(this.#headSeq, seq);
      if (body?.$case === "runAdmitted") this.#admission ??= { ...body.value, timeMs };
      else if (body?.$case === "runSettled") this.#terminalState = body.value.terminalState;
      else if (body?.$case === "waitOpened" && idOrNone(body.value.childRunId))
        this.children.add(body.value.childRunId);
      else if (body?.$case === "modelCallFinished" && isStorableCost(body.value.cost ?? "0"))
        this.#spending = spend(this.#spending, body.value);
    }
  }
}
