import { clip } from "../../../core/content.js";
import { stringifyJson } from "../../../core/json.js";
import { CONTENT_BYTES_MAX, MIB } from "../../../core/limits.js";
import { ModelError, type ModelErrorKind } from "../../../core/model.js";
import type { Endpoint } from "./endpoint.js";
import type { ResponseHeaders } from "./http.js";
import { countIn, fieldsIn, isFields, listIn, textIn, type Fields } from "./wire.js";

const MESSAGE_LENGTH_MAX = 600;

const QUOTA_CODE = /^(?:insufficient_quota|credit_balance_exhausted|\w+_(?:spend|usage)_limit_(?:exceeded|reached))$/;
const OVERFLOW_CODES = ["context_length_exceeded", "exceed_context_size_error"];
const OVERFLOW_WORDS =
  /maximum context length|exceeds the (?:context window|available context size)|prompt is too long|input token count.{0,40}exceeds|reduce the length of the messages|exceeds? context limit|input is too long|maximum prompt length|exceeded model token limit|greater than the context length/i;
/** Anthropic answers 400 when a limit that the user set is reached, or the credit is spent. */
const QUOTA_WORDS = /reached your specified .{0,20}usage limits|credit balance is too low/i;

/** For an error inside a stream, which has no HTTP status of its own. */
const STATUS_OF_CODE = new Map([
  ["rate_limit_exceeded", 429],
  ["rate_limit_error", 429],
  ["slow_down", 429],
  ["authentication_error", 401],
  ["invalid_api_key", 401],
  ["billing_error", 402],
  ["permission_error", 403],
  ["not_found_error", 404],
  ["request_too_large", 413],
]);

export function tooLarge(): ModelError {
  const message = `The reply is over the limit of ${CONTENT_BYTES_MAX / MIB} MiB.`;
  return new ModelError("bad_stream", message, { retryable: false });
}

/** Classifies what a provider said went wrong, in a failed `response` or inside a successful one. */
export function failureOf(
  endpoint: Endpoint,
  body: unknown,
  response?: { status: number; headers: ResponseHeaders },
): ModelError {
  const outer: unknown = Array.isArray(body) ? body[0] : body;
  const inner = fieldsIn(outer).error || outer;
  const error = isFields(inner) ? inner : { ...fieldsIn(outer), message: fieldsIn(outer).message ?? inner };
  const codes = [error.code, error.type, fieldsIn(error.details).error_code].map(textIn);
  const said = wordsOf(error);
  const status = response?.status ?? statusOf(error, codes);
  const headers = response?.headers ?? {};

  const retryAfterMs = delayInHeaders(headers) ?? delayInBody(error, said);
  const kind = kindOf({ status, codes, said, details: error.details, retryAfterMs });
  const advice = headers["x-should-retry"];
  // A second try of an overflow is the same overflow, whatever the status says.
  const retryable = advice === "false" ? false : (advice === "true" && kind !== "context_overflow") || undefined;
  const words = clip(endpoint.redact(said), MESSAGE_LENGTH_MAX).replace(/\s+/g, " ").trim();
  const message = `${endpoint.url.host} ${describe(response?.status)}${words ? `: ${words}` : "."}`;
  return new ModelError(kind, message, { retryable, retryAfterMs });
}

function describe(status: number | undefined): string {
  if (status === undefined) return "reported an error";
  if (status < 300) return "answered with a web page (check baseUrl)";
  return status < 400 ? `answered ${status}, a redirect, which is not followed (check baseUrl)` : `answered ${status}`;
}

function wordsOf(error: Fields): string {
  const message = error.message ?? error;
  // OpenRouter's own message says only that the provider behind it failed.
  const upstream = textIn(fieldsIn(error.metadata).raw);
  return (typeof message === "string" ? message : stringifyJson(message)) + (upstream && ` (${upstream})`);
}

function statusOf(error: Fields, codes: string[]): number {
  const stated = [error.code, error.status_code, error.status].map((value) => Number(textIn(value) || countIn(value)));
  const implied = codes.map((code) => STATUS_OF_CODE.get(code) ?? (code.startsWith("invalid_") ? 400 : 0));
  return [...stated, ...implied].find((status) => status >= 400 && status < 600) ?? 500;
}

interface Signs {
  status: number;
  codes: string[];
  said: string;
  details: unknown;
  retryAfterMs: number | undefined;
}

function kindOf({ status, codes, said, details, retryAfterMs }: Signs): ModelErrorKind {
  if (codes.some((code) => QUOTA_CODE.test(code)) || (status === 400 && QUOTA_WORDS.test(said))) return "quota";
  if (status === 402) return retryAfterMs === undefined ? "quota" : "rate_limited";
  if (status === 429) {
    // OpenAI's words for one request that is over a whole minute's tokens, which no wait cures.
    if (said.startsWith("Request too large")) return "context_overflow";
    // Gemini words its per-minute limit like a spent quota, so only the quota's id can tell.
    const violations = listIn(details).flatMap((detail) => listIn(fieldsIn(detail).violations));
    return violations.some((it) => textIn(fieldsIn(it).quotaId).includes("PerDay")) ? "quota" : "rate_limited";
  }
  // Before the rule for 5xx, under which llama.cpp reports some overflows. After a 413, too, only less will do.
  if (status === 413 || codes.some((code) => OVERFLOW_CODES.includes(code)) || OVERFLOW_WORDS.test(said)) {
    return "context_overflow";
  }
  // Groq's word for a call that the model wrote badly. Another try may write it well.
  if (codes.includes("tool_use_failed")) return "bad_stream";
  if (status === 401 || status === 403) return "unauthorized";
  return status === 408 || status === 409 || status >= 500 ? "unavailable" : "bad_request";
}

function delayInHeaders(headers: ResponseHeaders): number | undefined {
  const [milliseconds = "", after = ""] = [headers["retry-after-ms"], headers["retry-after"]].map(
    (it) => [it].flat()[0],
  );
  const decimal = /^\d{1,12}(?:\.\d+)?$/;
  if (decimal.test(milliseconds)) return Math.ceil(Number(milliseconds));
  if (decimal.test(after)) return Math.ceil(Number(after) * 1000);
  const timeMs = after.endsWith("GMT") ? Date.parse(after) : NaN;
  return Number.isNaN(timeMs) ? undefined : Math.max(0, timeMs - Date.now());
}

function delayInBody(error: Fields, said: string): number | undefined {
  const stated = listIn(error.details).map((detail) => textIn(fieldsIn(detail).retryDelay));
  const hint = stated.find(Boolean) ?? /try again in ([\d.ms]+)/i.exec(said)?.[1] ?? "";
  const [, minutes = 0, amount, unit] = /^(?:(\d{1,9})m)?(\d{1,9}(?:\.\d+)?)(ms|s)/.exec(hint) ?? [];
  return unit ? Math.round(Number(minutes) * 60_000 + Number(amount) * (unit === "s" ? 1000 : 1)) : undefined;
}
