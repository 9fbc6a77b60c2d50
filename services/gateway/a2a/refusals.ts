import {
  A2AError,
  RequestMalformedError,
  TaskNotFoundError,
  toJsonRpcError,
  UnsupportedOperationError,
} from "@a2a-js/sdk/errors";
import { RunnelError, RunNotFound, type ErrorCode } from "../../../core/errors.js";
import type { Logger } from "../../../platform/logger.js";

/** A2A leaves these to HTTP. Every other error travels in a 200, as JSON-RPC has it. */
const STATUSES: Partial<Record<ErrorCode, number>> = {
  UNAUTHENTICATED: 401,
  PERMISSION_DENIED: 403,
  UNAVAILABLE: 503,
  INTERNAL: 500,
  DATA_LOSS: 500,
};

export interface Refusal {
  status: number;
  error: ReturnType<typeof toJsonRpcError>;
}

/** A bug is logged here, and its message is kept from the caller. */
export function refusalOf(error: unknown, logger: Logger): Refusal {
  if (error instanceof A2AError) return { status: 200, error: toJsonRpcError(error) };
  if (!(error instanceof RunnelError)) {
    logger.error({ err: error }, "an A2A request failed unexpectedly");
    return { status: 500, error: toJsonRpcError(new Error("Runnel met an internal error. Its log has the details.")) };
  }
  const status = STATUSES[error.code];
  const Class =
    error instanceof RunNotFound
      ? TaskNotFoundError
      : status
        ? A2AError
        : error.code === "FAILED_PRECONDITION"
          ? UnsupportedOperationError
          : RequestMalformedError;
  return { status: status ?? 200, error: toJsonRpcError(new Class(`${error.name}: ${error.message}`)) };
}
