import { clip } from "../../core/content.js";
import * as errors from "../../core/errors.js";
import { ErrorInfo } from "../../gen/google/rpc/error_info.js";
import type { ErrorStatus } from "../../gen/runnel/internal/v1/link.js";
import type { Logger } from "../logger.js";

const { Internal, LimitExceeded, RunnelError, SpecValidationError, Unavailable } = errors;

const CODES: Record<errors.ErrorCode, number> = {
  CANCELLED: 1,
  INVALID_ARGUMENT: 3,
  NOT_FOUND: 5,
  ALREADY_EXISTS: 6,
  PERMISSION_DENIED: 7,
  RESOURCE_EXHAUSTED: 8,
  FAILED_PRECONDITION: 9,
  INTERNAL: 13,
  UNAVAILABLE: 14,
  DATA_LOSS: 15,
  UNAUTHENTICATED: 16,
};
const DOMAIN = "runnel";
const ERROR_INFO = "type.googleapis.com/google.rpc.ErrorInfo";

/** Errors travel in trailers, which many gRPC libraries cap at 8 KiB in all. */
const MESSAGE_LENGTH_MAX = 400;
const PROBLEMS_BYTES_MAX = 1500;

/** A bug is logged here and goes out as `Internal`, since its message could hold anything. */
export function statusOf(error: unknown, logger: Logger): ErrorStatus {
  if (!(error instanceof RunnelError)) {
    logger.error({ err: error }, "a call failed unexpectedly");
    return statusOf(new Internal("Runnel met an internal error. The service's log has the details."), logger);
  }
  const known = error as errors.RunnelError;
  const details = error instanceof SpecValidationError ? firstProblems(error.problems) : known.details;
  const metadata = Object.fromEntries(
    Object.entries(details).map(([name, value]) =>
      typeof value === "string" ? [name, value] : [`${name}Json`, JSON.stringify(value)],
    ),
  );
  const value = ErrorInfo.encode({ reason: known.name, domain: DOMAIN, metadata }).finish();
  return {
    code: CODES[known.code],
    message: clip(known.message, MESSAGE_LENGTH_MAX),
    details: [{ typeUrl: ERROR_INFO, value }],
  };
}

function firstProblems(all: errors.Problem[]): object {
  let bytes = 0;
  const problems = all.filter((problem) => (bytes += Buffer.byteLength(JSON.stringify(problem))) <= PROBLEMS_BYTES_MAX);
  return problems.length < all.length ? { problems, truncated: true } : { problems };
}

/** `peer` names the other end, for a failure that gRPC itself reports. */
export function errorOf({ code, message, details }: ErrorStatus, peer: string): errors.RunnelError {
  const detail = details.find(({ typeUrl }) => typeUrl === ERROR_INFO);
  const info = detail && ErrorInfo.decode(detail.value);
  if (info?.domain === DOMAIN) {
    const entries = Object.entries(info.metadata).map(([name, value]): [string, unknown] =>
      name.endsWith("Json") ? [name.slice(0, -4), JSON.parse(value)] : [name, value],
    );
    const Class = (errors as Record<string, unknown>)[info.reason] as errors.ErrorClass | undefined;
    return new (Class ?? Internal)(message, Object.fromEntries(entries));
  }
  if (code === CODES.RESOURCE_EXHAUSTED) return new LimitExceeded(message, { limit: "messageBytes" });
  // gRPC reports a connection that broke under a call in all these ways.
  const DEADLINE_EXCEEDED = 4;
  const broken =
    [CODES.UNAVAILABLE, CODES.CANCELLED, DEADLINE_EXCEEDED].includes(code) || message.includes("RST_STREAM");
  return broken
    ? new Unavailable(`Cannot reach ${peer}: ${message.replace(/\.? Resolution note: *$/, "")}`)
    : new Internal(`A call to ${peer} failed: ${message}`);
}
