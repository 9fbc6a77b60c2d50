import type {
  Compaction,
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
  RunAdmitted,
  ToolCall,
  ToolOutcome,
  WaitKind,
  WaitOutcome,
} from "../../gen/runnel/v1/record.js";
import type { Spending } from "../cost.js";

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
  /** The last Attempt found nothing to do, and no Wait or call has ended since. */
  parked: boolean;
  crashes: number;
  queuedSinceMs: number;
  runningMs: number;
  waitedMs: number;

  turns: number;
  /** The latest Turn has no reply yet. */
  turnOpen: boolean;
  modelCall: { seq: number; model: string; compaction: Compaction | undefined } | undefined;
  /** Which of the Spec's models is tried next, and whether one before it failed in a way that may pass. */
  modelIndex: number;
  mayPass: boolean;
  /** Calls in this Turn that did not fit the model's window, and whether a compaction is still owed for the last. */
  overflows: number;
  overflowed: boolean;
  /** Rounds of the Spec's models that have failed in this Turn, and when the next may start. */
  retries: number;
  rateLimitRetries: number;
  retryTimeMs: number;
  /** The model has said all it has to say about the messages so far. */
  answered: boolean;
  /** The Record that holds what the Run would complete with, once there is one. */
  outputSeq: number;
  repairs: number;
  failure: Failure | undefined;
  /** By its own model calls, and by the children that have settled with all below them. */
  spent: Spending;
  spentBelow: Spending;

  stepCount: number;
  /** Each after its parent. */
  steps: readonly OpenStep[];
  childCount: number;

  callCount: number;
  calls: readonly OpenCall[];
  /** Some call that is not a read has ended with its outcome unknown. */
  inDoubt: boolean;
  /** Running it again from the start would repeat a write, under a new call id. */
  unrepeatable: boolean;
  guards: Guards;
  waits: readonly OpenWait[];
  closedWaits: readonly ClosedWait[];

  /** Messages not yet delivered, and events not yet waited for. */
  messages: readonly { seq: number; queue: Queue }[];
  events: readonly { seq: number; event: string }[];
  /** The commands that carried an idempotency key. */
  keys: readonly { key: string; digest: string; seq: number; forwardedTo?: string }[];

  stop: (RunSettled & { timeMs: number }) | undefined;
  settlement: RunSettled | undefined;
}

export type Admission = Omit<RunAdmitted, "input" | "limits" | "needs"> & {
  timeMs: number;
  limits: Limits;
  needs: Needs;
};

export interface OpenStep {
  step: number;
  parent: number;
  slot: number;
  path: string;
  /** The first slot within it that this try has not started, and how many within it are open. */
  next: number;
  open: number;
  /** Its open call, and then how that ended. */
  call: number;
  outcome: ToolOutcome | undefined;
  /** It starts nothing more, and ends with this once nothing within it is open. */
  failure: Failure | undefined;
  /** A Step around it has timed out. */
  doomed: boolean;
  /** Trying it again would start another child in place of one that is unrepeatable. */
  unrepeatable: boolean;
  retries: number;
  backingOff: boolean;
  timeoutTimeMs: number;
}

/** A call that has no result yet. */
export interface OpenCall {
  call: number;
  /** The Record that asked for it. */
  seq: number;
  name: string;
  effect: Effect;
  /** Only a `ready` call can start. A `closed` one can do nothing but get its result. */
  stage: "ready" | "waiting" | "running" | "lost" | "closed";
  /** How often it has been lost while its Attempt lived, and why last. */
  losses: number;
  /** How often its tool has been started, less the times that the call was not sent. */
  starts: number;
  lossReason: string;
  /** The definition of the tool that it has been approved for. */
  approved: string;
  /** A tool or a child has been started for it; `ran` is for a tool alone. */
  started: boolean;
  ran: boolean;
  onCrash: OnCrash;
  interruptible: boolean;
  /** The Step or the program's call that asked for it, or 0. */
  step: number;
  parent: number;
  /** That Step's time has run out, or that program has ended. */
  cancelled: boolean;
}

export function newCall({ headSeq: seq }: RunState, { call, name, effect }: ToolCall): OpenCall {
  return {
    call,
    seq,
    name,
    effect,
    stage: "ready",
    losses: 0,
    starts: 0,
    lossReason: "",
    approved: "",
    started: false,
    ran: false,
    onCrash: "report",
    interruptible: true,
    step: 0,
    parent: 0,
    cancelled: false,
  };
}

export interface OpenWait {
  seq: number;
  kind: WaitKind;
  call: number;
  event: string;
  untilTimeMs: number;
  toolDigest: string;
  step: number;
  childRunId: string;
  /** The Run's own, when the Wait opened. */
  waitedMs: number;
}

export interface ClosedWait {
  seq: number;
  outcome: WaitOutcome;
  digest: string;
  /** The event of a sign-in that a person would not do. */
  declined?: string;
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

/** Whether somebody outside has to act for such a Wait to end. */
export const needsOutside = (kind: WaitKind): boolean => kind !== "time" && kind !== "child";
