import { stringifyJson } from "../../../core/json.js";
import { CONTENT_BYTES_MAX, MIB } from "../../../core/limits.js";
import { ModelError, type ModelErrorKind } from "../../../core/model.js";
import { asCount, asFields, asList, asText, isObject, tryJson, type Fields } from "./loose-json.js";

export type ResponseHeaders = Readonly<Record<string, string | string[] | undefined>>;

const QUOTA_CODES = new Set([
  "insufficient_quota",
  "credit_balance_exhausted",
  "organization_spend_limit_exceeded",
  "project_spend_limit_exceeded",
  "organization_usage_limit_exceeded",
  "enforced_spend_limit_reached",
  "contract_spend_limit_reached",
]);

/** An error inside a 200 may have only a name to go by. */
const STATUS_OF_CODE = new Map([
  ["invalid_request_error", 400],
  ["invalid_api_key", 401],
  ["authentication_error", 401],
  ["permission_error", 403],
  ["rate_limit_exceeded", 429],
  ["rate_limit_error", 429],
  ["slow_down", 429],
]);

const OVERFLOW = new RegExp(
  [
    "context_length_exceeded",
    "exceed_context_size_error",
    "maximum context length",
    "exceeds the context window",
    "exceeds the available context size",
    "prompt is too long",
    "input token count.{0,40} exceeds",
    "reduce the length of the messages",
  ].join("|"),
  "i",
);

/** Asking again would cost as much and likely end the same way. */
export const replyTooLarge = (): ModelError =>
  new ModelError("bad_stream", `The reply is over the limit of ${CONTENT_BYTES_MAX / MIB} MiB.`, { retryable: false });

/** Classifies an error body or event. Leave `httpStatus` out for one that came inside a 200. */
export function providerError(body: string, httpStatus?: number, headers: ResponseHeaders = {}): ModelError {
  const error = errorIn(body);
  const codes = [error.code, error.type, asFields(error.details).error_code].map(asText).filter(Boolean);
  const status = httpStatus ?? statusIn(error, codes);
  // OpenRouter's own message says only that the provider failed, and `raw` says why.
  const said = [asText(error.message) || body.trim(), wordsOf(asFields(error.metadata).raw)].filter(Boolean).join(" ");
  const retryAfterMs = delayInHeaders(headers) ?? delayInBody(error, said);
  const kind = kindOf({ status, codes, said, error, retryAfterMs });

  const advice = headers["x-should-retry"];
  const retryable = advice === "true" || advice === "false" ? advice === "true" : undefined;
  const what = httpStatus === undefined ? "reported an error" : `answered ${httpStatus}`;
  const message = `The model server ${what}${codes[0] ? ` (${codes[0]})` : ""}${said ? `: ${said}` : "."}`;
  return new ModelError(kind, message, { retryable, retryAfterMs });
}

const wordsOf = (value: Fields[string]): string => (isObject(value) ? stringifyJson(value) : asText(value));

/** The error is under `error`, or flat, and Gemini puts a list around it. */
function errorIn(body: string): Fields {
  const json = tryJson(body);
  const outer = asFields(Array.isArray(json) ? json[0] : json);
  const inner = outer.error ?? asFields(asList(outer.choices)[0]).error;
  if (typeof inner === "string") return { message: inner, ...outer };
  return isObject(inner) ? inner : outer;
}

function statusIn(error: Fields, codes: string[]): number {
  const stated = [error.code, error.status_code].map((code) => asCount(code) ?? Number(asText(code)));
  const named = codes.map((code) => STATUS_OF_CODE.get(code) ?? 0);
  return [...stated, ...named].find((status) => status >= 400 && status < 600) ?? 500;
}

interface Signs {
  status: number;
  codes: string[];
  said: string;
  error: Fields;
  retryAfterMs: number | undefined;
}

function kindOf({ status, codes, said, error, retryAfterMs }: Signs): ModelErrorKind {
  if (codes.some((code) => QUOTA_CODES.has(code))) return "quota";
  if (status === 402) return retryAfterMs === undefined ? "quota" : "rate_limited";
  // Never by the wording: Gemini's limit per minute reads like OpenAI's spent quota.
  if (status === 429) return isDailyQuota(error) ? "quota" : "rate_limited";
  if (status === 401 || status === 403) return "unauthorized";
  // Groq refuses a call that the model wrote badly, and the next try may be well written.
  if (codes.includes("tool_use_failed")) return "bad_stream";
  // Before the 5xx rule, as llama.cpp may report an overflow as a 500.
  if (status === 413 || [said, ...codes].some((text) => OVERFLOW.test(text))) return "context_overflow";
  return status === 408 || status === 409 || status >= 500 ? "unavailable" : "bad_request";
}

const isDailyQuota = (error: Fields): boolean =>
  asList(error.details)
    .flatMap((detail) => asList(asFields(detail).violations))
    .some((violation) => asText(asFields(violation).quotaId).includes("PerDay"));

function millisecondsOf(amount: unknown, unitMs: number): number | undefined {
  return typeof amount === "string" && /^\d+(?:\.\d+)?$/.test(amount) ? Math.round(Number(amount) * unitMs) : undefined;
}

function delayInHeaders(headers: ResponseHeaders): number | undefined {
  const after = headers["retry-after"];
  // Date.parse alone would find a date in "-1".
  const date = typeof after === "string" && /^[A-Z][a-z]{2}/.test(after) ? Date.parse(after) : NaN;
  return (
    millisecondsOf(headers["retry-after-ms"], 1) ??
    millisecondsOf(after, 1000) ??
    (Number.isNaN(date) ? undefined : Math.max(0, date - Date.now()))
  );
}

function delayInBody(error: Fields, said: string): number | undefined {
  const delay = asList(error.details)
    .map((detail) => asText(asFields(detail).retryDelay))
    .find(Boolean);
  const [, amount, unit] = /try again in ([\d.]+)(ms|s)\b/i.exec(said) ?? [];
  return millisecondsOf(delay?.replace(/s$/, ""), 1000) ?? millisecondsOf(amount, unit === "ms" ? 1 : 1000);
}
