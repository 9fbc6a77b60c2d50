import type { Wait } from "../gen/runnel/v1/view.js";
import type { Plain } from "./views/plain.js";

/** The standard gRPC code that each error travels under. */
export type ErrorCode =
  | "INVALID_ARGUMENT"
  | "NOT_FOUND"
  | "ALREADY_EXISTS"
  | "PERMISSION_DENIED"
  | "UNAUTHENTICATED"
  | "RESOURCE_EXHAUSTED"
  | "FAILED_PRECONDITION"
  | "CANCELLED"
  | "UNAVAILABLE"
  | "DATA_LOSS"
  | "INTERNAL";

/** Every error that Runnel raises on purpose. Branch on the class or its `name`, never on the message. */
export class RunnelError<Details extends object = object> extends Error {
  readonly code: ErrorCode = "INTERNAL";
  /** Plain JSON, so that it crosses gRPC. Each entry is also a property of the error. */
  declare readonly details: Details;

  constructor(message: string, details: Details, options?: ErrorOptions) {
    super(message, options);
    Object.defineProperty(this, "details", { value: details });
    Object.assign(this, details);
  }
}

type Rest<Details> = object extends Details ? [Details?, ErrorOptions?] : [Details, ErrorOptions?];
export type ErrorClass<Details extends object = object> = new (
  message: string,
  ...rest: Rest<Details>
) => RunnelError<Details> & Readonly<Details>;

function errorClass<Details extends object = object>(name: string, code: ErrorCode): ErrorClass<Details> {
  class Named extends RunnelError {
    override readonly code = code;
    constructor(message: string, details: object = {}, options?: ErrorOptions) {
      super(message, details, options);
    }
  }
  Named.prototype.name = name;
  return Named as unknown as ErrorClass<Details>;
}

/** One thing wrong with a Spec. `path` reads like `tools[2]` or `limits.maxTurns`, and is empty for the whole. */
export interface Problem {
  path: string;
  message: string;
}

export class SpecValidationError extends errorClass<{ problems: Problem[] }>(
  "SpecValidationError",
  "INVALID_ARGUMENT",
) {}
export class InvalidArgument extends errorClass("InvalidArgument", "INVALID_ARGUMENT") {}
export class LimitExceeded extends errorClass<{ limit: string }>("LimitExceeded", "RESOURCE_EXHAUSTED") {}
export class Unauthenticated extends errorClass("Unauthenticated", "UNAUTHENTICATED") {}
export class AccessDenied extends errorClass("AccessDenied", "PERMISSION_DENIED") {}
export class RunNotFound extends errorClass("RunNotFound", "NOT_FOUND") {}
/** Whoever can do without a Run that is missing can do without one that was erased. */
export class RunErased extends RunNotFound {
  static {
    this.prototype.name = "RunErased";
  }
}
export class VersionNotFound extends errorClass("VersionNotFound", "NOT_FOUND") {}
export class KeyNotFound extends errorClass("KeyNotFound", "NOT_FOUND") {}
export class SubscriberNotFound extends errorClass("SubscriberNotFound", "NOT_FOUND") {}
export class WaitNotFound extends errorClass("WaitNotFound", "NOT_FOUND") {}
export class IdempotencyConflict extends errorClass<{ runId: string }>("IdempotencyConflict", "ALREADY_EXISTS") {}
export class RunFailed extends errorClass<{ runId: string; failure: { code: string; message: string } }>(
  "RunFailed",
  "FAILED_PRECONDITION",
) {}
export class RunAborted extends errorClass<{ runId: string; terminalState: string }>(
  "RunAborted",
  "FAILED_PRECONDITION",
) {}
/** `waitingRunId` is the Run itself, or the earlier one of its Thread that holds it up. The SDK fills in `waits`. */
export class RunWaiting extends errorClass<{ runId: string; waitingRunId: string; waits: Plain<Wait>[] }>(
  "RunWaiting",
  "FAILED_PRECONDITION",
) {}
export class RunSettled extends errorClass("RunSettled", "FAILED_PRECONDITION") {}
export class RunNotSuspended extends errorClass("RunNotSuspended", "FAILED_PRECONDITION") {}
export class AlreadyDecided extends errorClass("AlreadyDecided", "FAILED_PRECONDITION") {}
export class SuspensionExpired extends errorClass("SuspensionExpired", "FAILED_PRECONDITION") {}
/** The log holds something that the protocol could not have written. It is never repaired. */
export class CorruptLog extends errorClass("CorruptLog", "DATA_LOSS") {}
/** The log holds a Commit that only a newer release can read. */
export class NewerFormat extends errorClass("NewerFormat", "FAILED_PRECONDITION") {}
/** Safe to retry. A write that ended this way may or may not have been stored. */
export class Unavailable extends errorClass("Unavailable", "UNAVAILABLE") {}
export class StorageFull extends errorClass("StorageFull", "RESOURCE_EXHAUSTED") {}
/** A setting, or a server or folder that a setting names, cannot be used. */
export class ConfigError extends errorClass("ConfigError", "FAILED_PRECONDITION") {}
export class PortInUse extends errorClass("PortInUse", "FAILED_PRECONDITION") {}
/** The caller went away. */
export class Cancelled extends errorClass("Cancelled", "CANCELLED") {}
export class Internal extends errorClass("Internal", "INTERNAL") {}
