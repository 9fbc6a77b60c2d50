import type {
  Effect,
  Failure,
  Lifecycle,
  Limits,
  Needs,
  OnCrash,
  Queue,
  Record,
  RunSettled,
  Scope,
  WaitKind,
  WaitOutcome,
} from "../../gen/runnel/v1/record.js";

export type Body = NonNullable<Record["body"]>;

/** What the protocol needs to know of a Run. It is plain JSON, never changed in place, and holds no content. */
export interface RunState {
  runId: string;
  scope: Scope;
  admission: Admission;
  headSeq: number;
  /** Of the last Record. */
  timeMs: number;

  /** The latest Attempt, and whether it still holds the Run. */
  attempt: number;
  held: boolean;
  /** The last Attempt found nothing to do, and no Wait has closed since. */
  parked: boolean;
  crashes: number;
  queuedSinceMs: number;
  runningMs: number;
  waitedMs: number;

  turns: number;
  /** The latest Turn has no reply yet. */
  turnOpen: boolean;
  modelCall: { seq: number; model: string } | undefined;
  /** Failed model calls in this Turn, and when the next may start. */
  retries: number;
  retryTimeMs: number;
  /** The model has said all it has to say about the messages so far. */
  answered: boolean;
  failure: Failure | undefined;

  callCount: number;
  calls: readonly OpenCall[];
  guards: Guards;
  waits: readonly OpenWait[];
  closedWaits: readonly ClosedWait[];

  /** Messages not yet delivered, and events not yet waited for. */
  messages: readonly { seq: number; queue: Queue }[];
  events: readonly { seq: number; event: string }[];
  /** The commands that carried an idempotency key. */
  keys: readonly { key: string; digest: string; seq: number }[];

  stop: (RunSettled & { timeMs: number }) | undefined;
  settlement: RunSettled | undefined;
}

export interface Admission {
  timeMs: number;
  versionHash: string;
  specName: string;
  digest: string;
  limits: Limits;
  needs: Needs;
  deadlineSeconds: number;
  threadId: string;
  ancestors: readonly string[];
}

/** A call that has no result yet. */
export interface OpenCall {
  call: number;
  /** The Record that asked for it. */
  seq: number;
  name: string;
  effect: Effect;
  /** Only a `ready` call can start. A `closed` one can do nothing but get its result. */
  stage: "ready" | "waiting" | "running" | "closed";
  /** The definition of the tool that it has been approved for. */
  approved: string;
  started: boolean;
  onCrash: OnCrash;
  interruptible: boolean;
}

export interface OpenWait {
  seq: number;
  kind: WaitKind;
  call: number;
  event: string;
  untilTimeMs: number;
  toolDigest: string;
}

export interface ClosedWait {
  seq: number;
  outcome: WaitOutcome;
  digest: string;
}

export interface Guards {
  /** Digests of the latest calls with their results. */
  recent: readonly string[];
  /** The tools whose latest calls failed. */
  failing: readonly { name: string; count: number }[];
}

export function lifecycleOf(state: RunState): Lifecycle {
  if (state.settlement) return "settled";
  if (state.stop) return "stopping";
  if (state.held) return "running";
  return state.parked && state.waits.length > 0 ? "waiting" : "queued";
}
