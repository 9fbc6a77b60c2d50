import type { Json } from "../core/json.js";
import type { ValidationContext } from "../core/spec/validate.js";
import type { Plain } from "../core/views/plain.js";
import type * as record from "../gen/runnel/v1/record.js";
import type * as api from "../gen/runnel/v1/runnel.js";
import type * as view from "../gen/runnel/v1/view.js";

export type { AgentAction, AgentRun, AgentRunEvent } from "../core/trace/agent-run.js";
export type { TelemetrySpan } from "../core/trace/gen-ai.js";
export type { LangSmithOptions, Telemetry } from "../services/projections/export/options.js";

export interface Scope {
  /** A tenant key fixes it, and a session has a default. */
  tenant?: string;
  principal?: string;
  labels?: Record<string, string>;
}

export interface CallOptions {
  scope?: Scope;
  /** Gives up the call. It does not stop a Run: `interrupt` does. */
  signal?: AbortSignal;
}

/** A string is text. Anything else is sent as JSON, with each `bigint` as an integer. */
export type Input = Json | object;

export interface PublishOptions extends CallOptions {
  context?: ValidationContext;
  alias?: string;
}

export interface AskOptions extends CallOptions {
  idempotencyKey?: string;
  deadlineSeconds?: number;
  continues?: string;
  /** From -100 to 100. Among one tenant's queued Runs higher goes first, so give a batch less than 0. */
  priority?: number;
  /** The W3C trace context that the Run's spans go under. Unless set, that of OpenTelemetry's active span. */
  traceparent?: string;
  tracestate?: string;
}

export interface DispatchOptions extends AskOptions {
  input?: Input;
}

export interface ResumeOptions extends CallOptions {
  waitId?: string;
  approved?: boolean;
  payload?: Input;
  event?: string;
  by?: string;
  idempotencyKey?: string;
}

export interface SendOptions extends CallOptions {
  queue?: Plain<record.Queue>;
  idempotencyKey?: string;
}

export interface RunFilter {
  lifecycle?: Lifecycle;
  terminalState?: TerminalState;
  specName?: string;
  versionHash?: string;
  threadId?: string;
  parentRunId?: string;
  /** Leaves children out. */
  rootsOnly?: boolean;
  principal?: string;
  labels?: Record<string, string>;
  /** By the time of admission. */
  since?: Date | string;
  until?: Date | string;
  /** Has an open Wait of this kind, of one of these kinds or, for `true`, of any but a child. */
  wait?: WaitKind | WaitKind[] | true;
}

export interface ListOptions extends RunFilter, CallOptions {
  pageSize?: number;
  pageToken?: string | null;
}

export interface UsageOptions extends RunFilter, CallOptions {
  /** A day is that of admission, in UTC. */
  groupBy?: "tenant" | "principal" | "specName" | "versionHash" | "day";
}

export type UsageTotals = Plain<view.UsageTotals>;
export type Lifecycle = Plain<record.Lifecycle>;
export type TerminalState = Plain<record.TerminalState>;
export type WaitKind = Plain<record.WaitKind>;
export type Permission = Plain<api.Permission>;
export type Key = Plain<api.Key>;
export type Wait = Plain<view.Wait>;
export type Message = Plain<view.Message>;
export type RunStatus = Plain<view.RunStatus>;
export type RunAnswer = Plain<view.RunAnswer>;
export type RunReport = Plain<view.RunReport>;
export type RunSummary = Plain<view.RunSummary>;

export interface Version {
  hash: string;
}

export interface Thread {
  messages: Message[];
  runIds: string[];
}

export interface RunPage {
  runs: RunSummary[];
  /** `null` on the last page. */
  nextPageToken: string | null;
}

/** A root with all below it; any Run of a Thread, for every branch of that; or a tenant. */
export type EraseSubject = { runId: string } | { thread: string } | { tenant: string };
