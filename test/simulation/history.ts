import type { ModelRequest } from "../../core/model.js";
import type { Commit, Record } from "../../gen/runnel/v1/record.js";
import type { WatchEvent } from "../../gen/runnel/v1/runnel.js";
import type { RunStatus, Totals } from "../../gen/runnel/v1/view.js";
import type { Verdict } from "../../services/executor/policy.js";
import type { Tool } from "../../services/executor/tools/tool.js";
import type { Process } from "./machine/loop.js";

type Body = NonNullable<Record["body"]>;

/** A Record's body, with where it stands. `storedMs` is true time, and `proposer` its Commit's Attempt. */
export type Fact<Type extends Body["$case"] = Body["$case"]> = Type extends unknown
  ? Extract<Body, { $case: Type }>["value"] & {
      type: Type;
      seq: number;
      timeMs: number;
      storedMs: number;
      proposer: number;
    }
  : never;

/** What a model, a tool or the policy saw of being called. */
export interface Invocation {
  process: Process;
  startMs: number;
  /** How many Records were stored when it began. */
  headSeq: number;
  endMs: number;
  /** When its signal aborted. Like `endMs` it is infinite until then, and it is unset if the call never looks. */
  abortMs?: number;
}

export interface ModelInvocation extends Invocation {
  request: ModelRequest;
}

export interface ToolInvocation extends Invocation {
  tool: Tool;
  call: number;
  hangs: boolean;
  returned?: string;
}

/** A Commit that the simulation wrote behind the services' backs. */
export interface Plant {
  kind: string;
  error: "CorruptLog" | "NewerFormat";
  /** How many Commits the services stored after it. */
  followers: number;
}

/** All that happened to one Run, noted from outside. It uses none of the core's folds. */
export class RunHistory {
  /** As stored, up to any plant. */
  readonly commits: Commit[] = [];
  /** With their content, even where that is in a blob. */
  readonly facts: Fact[] = [];
  readonly modelCalls: ModelInvocation[] = [];
  readonly toolCalls: ToolInvocation[] = [];
  readonly policyCalls: Invocation[] = [];
  /** What the policy holds of each call, and under 0 of the Run. */
  readonly verdicts = new Map<number, Verdict>();
  /** When an executor was first offered it. */
  grantedMs = Infinity;
  position = 0;
  plant: Plant | undefined;
  /** What `status` gave once everything was over. */
  lastStatus: RunStatus | Error | undefined;
  /** What `report` gave then, for a Run with children. */
  lastTotals: Totals | undefined;
  readonly #byType = new Map<string, Fact[]>();

  constructor(
    readonly runId: string,
    /** For the trace. */
    readonly label: string,
  ) {}

  add(fact: Fact): void {
    this.facts.push(fact);
    if (!this.#byType.get(fact.type)?.push(fact)) this.#byType.set(fact.type, [fact]);
  }

  all<Type extends Body["$case"]>(type: Type): readonly Fact<Type>[] {
    return (this.#byType.get(type) ?? []) as Fact<Type>[];
  }

  get scope() {
    return this.commits[0].scope;
  }

  get admission() {
    return this.all("runAdmitted")[0];
  }

  get limits() {
    return this.admission.limits!;
  }

  get stop(): Fact<"stopRequested"> | undefined {
    return this.all("stopRequested")[0];
  }

  get settlement(): Fact<"runSettled"> | undefined {
    return this.all("runSettled")[0];
  }

  get openWaits() {
    return this.all("waitOpened").filter(({ seq }) => !this.closingOf(seq));
  }

  get childWaits() {
    return this.all("waitOpened").filter(({ kind }) => kind === "child");
  }

  /** The first time-out of the Step that asked for this call, or of one around it, since it asked. */
  timeOutOf(call: number) {
    const asked = this.all("callRequested").find((requested) => requested.call?.call === call);
    const around: number[] = [];
    for (let step = asked?.step ?? 0; step > 0; step = this.all("stepStarted")[step - 1].parent) around.push(step);
    return this.all("stepTimedOut").find(({ step, seq }) => around.includes(step) && seq > asked!.seq);
  }

  closingOf(wait: number) {
    return this.all("waitClosed").find((closed) => closed.wait === wait);
  }

  resultOf(call: number) {
    return this.all("toolCallFinished").find((result) => result.call === call);
  }

  /** The Record that ended an Attempt. */
  endOf(attempt: number) {
    return this.all("attemptEnded").find((ended) => ended.attempt === attempt) ?? this.settlement;
  }

  /** The Attempt that holds the Run. */
  get holder() {
    const last = this.all("attemptStarted").at(-1);
    return last && !this.endOf(last.attempt) ? last : undefined;
  }

  /** The Run gave up its executor, and no Wait or call has ended since. */
  get isParked(): boolean {
    const end = this.all("attemptEnded").at(-1);
    const news = [this.all("waitClosed").at(-1), this.all("toolCallFinished").at(-1)];
    return end?.reason === "parked" && !this.holder && news.every((fact) => (fact?.seq ?? 0) < end.seq);
  }

  /** Those that the present Attempt is waiting for. */
  inFlight<Kind extends Invocation>(invocations: readonly Kind[]): Kind[] {
    const { holder } = this;
    return invocations.filter(
      ({ endMs, process, headSeq }) => endMs === Infinity && process.alive && holder && headSeq >= holder.seq,
    );
  }
}

/** One user's call, with all its retries. */
export interface UserCall {
  method: "dispatch" | "send" | "resume" | "interrupt";
  request: any;
  /** It must be refused, whatever the Run's state. */
  malformed: boolean;
  response?: any;
  /** `Unavailable` if the call was not safe to retry, so that nobody knows what came of it. */
  error?: Error;
  endMs?: number;
}

export interface Reader {
  method: "stream" | "streamText" | "watch";
  run: RunHistory;
  after: number;
  records: Record[];
  events: WatchEvent[];
  text: string;
  ended: boolean;
  error?: Error;
}

/** Something that a service logged at the level of an error, or threw where nothing catches it. */
export interface Complaint {
  message: string;
  runId?: string;
  error: unknown;
  atMs: number;
}

export class History {
  /** Every Run in the storage, whoever admitted it. */
  readonly runs = new Map<string, RunHistory>();
  readonly userCalls: UserCall[] = [];
  readonly readers: Reader[] = [];
  readonly complaints: Complaint[] = [];
  readonly faults: { kind: string; process: Process }[] = [];
  /** When each executor that shut down was due to give up its interruptible calls. */
  readonly drainedMs = new Map<Process, number>();
  /** By the name that each gives in the log. */
  readonly executors = new Map<string, Process>();
  /** Each Spec by its name, children too. */
  readonly specs = new Map<string, any>();

  run(runId: string): RunHistory {
    const run = this.runs.get(runId);
    if (!run) throw new Error(`Nothing is stored of Run ${runId}.`);
    return run;
  }

  ancestorsOf(run: RunHistory): RunHistory[] {
    return run.admission.ancestors.map((runId) => this.run(runId));
  }

  /** The Run and those above it, root first. */
  lineOf(run: RunHistory): RunHistory[] {
    return [...run.admission.lineage.map((runId) => this.run(runId)), run];
  }

  /** The Run and all below it. */
  treeOf(run: RunHistory): RunHistory[] {
    const children = run.childWaits.flatMap(({ childRunId }) => this.runs.get(childRunId) ?? []);
    return [run, ...children.flatMap((child) => this.treeOf(child))];
  }

  callsTo(method: UserCall["method"]): UserCall[] {
    return this.userCalls.filter((call) => call.method === method);
  }

  /** The stored Record that allowed a call: the last such that an Attempt of that process had proposed. */
  startOf<Start extends Fact>(
    run: RunHistory,
    { process, headSeq }: Invocation,
    starts: readonly Start[],
  ): Start | undefined {
    const own = run.all("attemptStarted").filter(({ executor }) => this.executors.get(executor) === process);
    return starts.findLast(({ seq, proposer }) => seq <= headSeq && own.some(({ attempt }) => attempt === proposer));
  }

  /** Each model and tool call that really began, with the Record that allowed it. */
  startsIn(run: RunHistory) {
    const toolStarts = (number: number) => run.all("toolCallStarted").filter(({ call }) => call === number);
    return [
      ...run.modelCalls.map((call) => ({
        what: "a model call",
        call,
        start: this.startOf(run, call, run.all("modelCallStarted")),
      })),
      ...run.toolCalls.map((call) => ({
        what: `call ${call.call}`,
        call,
        start: this.startOf(run, call, toolStarts(call.call)),
      })),
    ];
  }
}
